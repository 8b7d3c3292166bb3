"""The main job: a rename is planned, approved, merged, and let through the gate."""

from pathlib import Path

from dbt_estate import setup
from remediation_defs.cli.context import out
from remediation_defs.cli.demo.stage import Stage
from remediation_defs.delivery.record import load_delivery
from remediation_defs.delivery.reviews import reviews_in
from remediation_defs.model.errors import Failure, Refused
from remediation_defs.model.migration import Migration
from resources.git.review_clone import ReviewClone


def tell(stage: Stage) -> None:
    stage.section(
        "A shop",
        f"{stage.estate} holds two dbt projects, an Airflow DAG, LookML and their DuckDB "
        "warehouse. First, read them into the catalog, along with the shop's dashboards and its "
        "ML model.",
    )
    stage.run("init")
    stage.run("catalog", "load", str(setup.CATALOG_RECORDS))
    stage.section(
        "A column is about to be renamed",
        "The storefront team wants raw.orders.user_id to be buyer_id. Planning finds what reads "
        "it, patches that, and proves in a sandbox that the rows stay the same. "
        "It changes nothing.",
    )
    stage.run("plan", "rename", "raw.orders.user_id", "buyer_id", "--strategy", "propagate")
    migration = stage.newest()
    stage.run("diff", migration.id, "--repo", "shop")
    _approve(stage, migration)
    _ship(stage, migration)


def _approve(stage: Stage, migration: Migration) -> None:
    approve, digest = ("approve", migration.id, "--digest"), migration.plan_digest or ""
    stage.section("An approval covers one plan", "With any other digest, nothing is written.")
    stage.run(*approve, "0" * 64, "--as", "storefront", expect=Refused.exit_code)
    stage.section(
        "Approved",
        "With the plan's own digest, the patches go to review branches and the catalog records "
        "the decision. Each write is read back for its receipt. The storefront team also answers "
        "for its dashboard, which reads the raw table but not this column.",
    )
    stage.run(*approve, digest, "--as", "storefront", "--decide", "live_orders=not_affected")
    stage.section(
        "The gate is shut",
        "The old column has to stay until every consumer is ready. `--check` tells any CI so.",
    )
    stage.run("settle", migration.id, "--check", expect=Refused.exit_code)
    stage.section(
        "An owner decides",
        "The CRM export is tagged as identity data. Its patch is verified, but policy lets only "
        "its owner, the growth team, release it.",
    )
    stage.run(*approve, digest, "--as", "growth", "--decide", "crm_export=apply")


def _ship(stage: Stage, migration: Migration) -> None:
    services = stage.services
    delivery = load_delivery(services, migration)
    if delivery is None:
        raise Failure("demo_failed", f"{migration.id} has no plan.")
    stage.section(
        "The teams do their part",
        "Remediation Graph never merges, and never writes to a warehouse. Here the demo plays the "
        "people who do.",
    )
    steps = {step.name: step for step in delivery.plan.verification.steps}
    setup.alter(stage.estate, steps["expand"].sql)
    out.print("  The storefront team runs the expand step.")
    for review in reviews_in(delivery):
        checkout = Path(services.settings.repository(review.repository).location)
        setup.merge(
            checkout, ReviewClone.of(services.home, review.repository).folder, review.branch
        )
        out.print(f"  The review branch of {review.name} is merged.")
    setup.rebuild(services.settings.repositories)
    out.print("  dbt runs.")
    stage.section(
        "The gate opens",
        "The new column is there, every patch is merged, the merged code verifies, and there is no "
        "new reader. So the old column is deprecated in the catalog, and contract can ship.",
    )
    stage.run("settle", migration.id, "--check")
