"""The last chapter leaves a migration for the user to approve in the UI."""

from remediation_defs.cli.context import out
from remediation_defs.cli.demo.stage import Stage


def tell(stage: Stage) -> None:
    stage.section(
        "One more, for you to approve",
        "Billing renames a column too. This plan contains the change: every model keeps its names.",
    )
    stage.run("plan", "rename", "raw.payments.payment_method", "payment_type")
    stage.run("list")
    stage.section(
        "Your turn",
        f"Start the UI, open the asset review_package, pick the partition {stage.newest().id} and "
        "follow its approve link.",
    )
    out.print(f"\n  {stage.command('ui')}", style="cyan", soft_wrap=True)
