"""The main job: a rename is planned, refused, approved and receipted."""

from remediation_defs.cli.demo.stage import Stage
from remediation_defs.model.errors import Refused


def tell(stage: Stage) -> None:
    stage.scene(
        "A shop",
        f"{stage.estate} holds a dbt project and its DuckDB warehouse. "
        "First, read them into the catalog.",
    )
    stage.run("init")
    stage.scene(
        "A column is about to be renamed",
        "The storefront team wants raw.orders.user_id to be buyer_id. Planning finds what reads "
        "it, patches that, and proves in a sandbox that the rows stay the same. "
        "It changes nothing.",
    )
    stage.run("plan", "rename", "raw.orders.user_id", "buyer_id", "--strategy", "propagate")
    migration = stage.newest()
    stage.run("diff", migration.id)
    approve = ("approve", migration.id, "--as", "analytics-lead", "--digest")
    stage.scene("An approval covers one plan", "With any other digest, nothing is written.")
    stage.run(*approve, "0" * 64, expect=Refused.exit_code)
    stage.scene(
        "Approved",
        "With the plan's own digest, the patch goes to a review branch and the catalog records "
        "the decision. Each write is read back for its receipt.",
    )
    stage.run(*approve, migration.plan_digest or "")
