"""`remediate ui` with its real webserver and daemon, through GraphQL and a browser."""

import re

import pytest

from remediation_defs.delivery.record import load_status
from resources.dagster_wiring import LOCATION, PARTITION_TAG, approval_config
from tests.support.needs import needs_browser
from tests.support.ui import running_ui
from tests.support.word_kind import World

pytestmark = pytest.mark.slow
REPOSITORY = {"repositoryLocationName": LOCATION, "repositoryName": "__repository__"}
LAUNCH = """mutation($run: ExecutionParams!) { launchRun(executionParams: $run) {
    __typename ... on LaunchRunSuccess { run { id } } } }"""
BACKFILL = """mutation($backfill: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $backfill) {
        __typename ... on LaunchBackfillSuccess { backfillId } } }"""
BACKFILL_STATUS = """query($id: String!) { partitionBackfillOrError(backfillId: $id) {
    ... on PartitionBackfill { status } } }"""
PARTITIONS = """{ assetNodeOrError(assetKey: {path: ["impact_graph"]}) {
    ... on AssetNode { partitionKeys } } }"""
UNFINISHED = """{ runsOrError(filter: {statuses: [QUEUED, NOT_STARTED, STARTING, STARTED]}) {
    ... on Runs { results { id } } } }"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return World.create(tmp_path_factory.mktemp("ui"))


@pytest.fixture(scope="module")
def ui(world):
    with running_ui(world.home, world.env) as ui:
        yield ui


def launch(ui, job, config, partition=None):
    tags = [{"key": PARTITION_TAG, "value": partition}] if partition else []
    run = {"selector": REPOSITORY | {"jobName": job}, "runConfigData": config}
    return ui.graphql(LAUNCH, run=run | {"executionMetadata": {"tags": tags}})["launchRun"]


def wait_until_idle(ui):
    ui.wait_for(lambda: not ui.graphql(UNFINISHED)["runsOrError"]["results"])


def backfill(ui, plans, config=None):
    keys = [plan.migration_id for plan in plans]
    request = {"assetSelection": [{"path": ["writeback_receipts"]}], "partitionNames": keys}
    launched = ui.graphql(BACKFILL, backfill=request | {"runConfigData": config})
    key = launched["launchPartitionBackfill"]["backfillId"]

    def ended():
        status = ui.graphql(BACKFILL_STATUS, id=key)["partitionBackfillOrError"]["status"]
        return status if status not in ("REQUESTED", "FAILING") else None

    return ended


def registered(ui, world, *names):
    """Plans made outside Dagster, once the sensor has added their partitions."""
    plans = [world.plan(world.open(name).id) for name in names]
    wanted = {plan.migration_id for plan in plans}
    ui.wait_for(lambda: wanted <= set(ui.graphql(PARTITIONS)["assetNodeOrError"]["partitionKeys"]))
    return plans


@pytest.fixture(scope="module")
def requested(ui, world):
    """The ID of a migration that only the request job and the daemon have touched."""
    config = {"relation": "raw.orders", "column": "user_id", "to": "buyer_id"}
    assert "run" in launch(ui, "request", {"ops": {"open_request": {"config": config}}})
    migrations = world.services.ledger.migrations
    waiting = ui.wait_for(
        lambda: [m for m in migrations.list() if "buyer" in m.id and m.plan_digest]
    )
    wait_until_idle(ui)
    return waiting[0].id


def test_the_request_job_leads_to_a_plan_that_is_approved_in_a_browser(
    ui, world, requested, tmp_path
):
    chromium = needs_browser()
    from playwright.sync_api import expect, sync_playwright

    assert load_status(world.services, requested).migration.state == "NEEDS_APPROVAL"
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 1600, "height": 1200}
        )
        page.set_default_timeout(90_000)
        page.goto(f"{ui.url}/assets/review_package?view=partitions&partition={requested}")
        link = page.get_by_role("link", name="Approve this plan")
        expect(page.get_by_text("+select buyer_id from raw").first).to_be_visible()
        expect(page.get_by_text("2 of 3 consumers ready for review").first).to_be_visible()
        expect(page.get_by_text("export at models/export.sql: undecided").first).to_be_visible()
        page.screenshot(path=tmp_path / "plan.png")
        page.get_by_role("row", name="lineage").get_by_text("Show Markdown").click()
        page.wait_for_function("document.querySelector('img[alt=Lineage]')?.naturalWidth > 0")
        page.screenshot(path=tmp_path / "lineage.png")
        page.get_by_role("button", name="Close").click()
        link.click()
        page.locator(".CodeMirror-line", has_text="approver").click()
        page.keyboard.press("End")
        page.keyboard.press("ArrowLeft")
        page.keyboard.type("analytics-lead")
        page.screenshot(path=tmp_path / "launchpad.png")
        page.get_by_role("button", name="Launch Run").click()
        page.wait_for_url(re.compile("/runs/"))
        wait_until_idle(ui)
        page.goto(f"{ui.url}/assets/writeback_receipts?view=partitions&partition={requested}")
        expect(page.get_by_text("git fetch")).to_be_visible()
        expect(page.get_by_text("analytics-lead (not signed)")).to_be_visible()
        expect(page.get_by_role("cell", name="succeeded", exact=True).first).to_be_visible()
        page.screenshot(path=tmp_path / "receipts.png")
    delivery = load_status(world.services, requested).delivery
    assert [approval.approver for approval in delivery.approvals] == ["analytics-lead"]
    assert [receipt.status for receipt in delivery.receipts] == ["succeeded"] * 3


def test_a_launch_without_an_approval_is_refused(ui, requested):
    assert launch(ui, "apply", {}, requested)["__typename"] == "RunConfigValidationInvalid"


def test_a_backfill_writes_only_for_the_plan_whose_digest_it_has(ui, world):
    unconfigured, approved, other = plans = registered(ui, world, "first", "second", "third")
    backfills = [
        backfill(ui, [unconfigured]),
        backfill(ui, [approved, other], approval_config("lead", approved.digest, {})),
    ]
    assert all("FAILED" in ui.wait_for(ended) for ended in backfills)
    attempted = [bool(world.services.ledger.outbox.entries(plan.migration_id)) for plan in plans]
    assert attempted == [False, True, False]
    assert world.services.ledger.events.last(other.migration_id).detail["code"] == "wrong_digest"


def test_the_abort_job_records_who_and_why(ui, world):
    (plan,) = registered(ui, world, "fourth")
    config = {"by": "lead", "reason": "Not this quarter."}
    launch(ui, "abort", {"ops": {"withdraw": {"config": config}}}, plan.migration_id)
    ui.wait_for(lambda: world.state(plan) == "ABORTED")
    assert config.items() <= world.services.ledger.events.last(plan.migration_id).detail.items()
