import re

import pytest

from remediation_defs.delivery import planning
from remediation_defs.delivery.migrations import abort_migration, open_migration
from remediation_defs.model.errors import Refused
from remediation_defs.model.migration import Request
from remediation_defs.model.stages import Impact, Preparation
from resources.ledger.artifacts import Artifact
from tests.support.repos import commit
from tests.support.word_kind import World


@pytest.fixture
def world(tmp_path):
    return World.create(tmp_path)


@pytest.mark.parametrize("slug", ["Rename Café/../Orders.User_ID", "顧客", "x" * 500, "--", "a\nb"])
def test_any_slug_gives_an_id_that_is_safe_as_a_partition_a_branch_and_an_argument(world, slug):
    request = Request(kind="schema_change", slug=slug, title="", body={})
    key = open_migration(world.services, request).id
    assert re.fullmatch(r"\w[a-z0-9_-]*-[0-9a-f]{6}-1", key) and len(key) <= 80


def test_an_erasure_id_says_nothing_about_its_request(tmp_path):
    request = Request(kind="erasure", slug="someone", title="", body={"handle": "h"})
    ids = {open_migration(World.create(tmp_path / n).services, request).id for n in "ab"}
    assert len(ids) == 2 and not any("someone" in each for each in ids)


def test_an_unrelated_commit_keeps_the_digest_and_the_approval(world):
    plan = world.plan()
    world.approve(plan)
    commit(world.checkout, {"README.md": "Other words.\n"})
    assert (world.plan().digest, world.state(plan)) == (plan.digest, "PREPARED")


def test_a_related_commit_needs_a_new_approval_and_the_ledger_says_why(world):
    old = world.plan()
    world.approve(old)
    commit(world.checkout, {"models/dates.sql": "select 1\n"})
    assert world.plan().digest != old.digest
    ledger = world.services.ledger
    states = [event.detail["state"] for event in ledger.events.list(old.migration_id, "state")]
    assert states[-3:] == ["PREPARED", "PREPARING", "NEEDS_APPROVAL"]
    why = ledger.events.last(old.migration_id, "plan").detail["differences"]
    assert why == ["changed: file shop:models/dates.sql"]
    assert ledger.plans.get(old.migration_id, old.digest) == old


def test_the_digest_of_a_reopened_migration_is_new(world):
    first = world.plan()
    abort_migration(world.services, world.kind, first.migration_id, "lead", "not now")
    second = world.plan()
    assert second.migration_id.endswith("-2") and second.digest != first.digest


def test_replaying_an_ended_migration_only_reports(world):
    plan = world.plan()
    ended = abort_migration(world.services, world.kind, plan.migration_id, "lead", "not now")
    commit(world.checkout, {"models/dates.sql": "select 1\n"})
    assert world.plan(plan.migration_id).digest != plan.digest
    assert world.services.ledger.migrations.get(plan.migration_id) == ended
    assert world.services.ledger.events.last(plan.migration_id, "replay").detail["differences"]


def test_a_stage_refuses_an_input_made_from_other_pins(world):
    old, new = (Artifact.of(Impact(commits={"shop": each})) for each in "ab")
    with pytest.raises(Refused, match="impact_graph has changed"):
        planning.verify(world.kind, world.open(), new, Artifact.of(Preparation(), impact_graph=old))
