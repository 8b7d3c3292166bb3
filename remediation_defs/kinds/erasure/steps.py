"""The operator's steps, and the verification that holds them."""

from collections.abc import Iterator
from itertools import groupby

from remediation_defs.kinds.erasure.erasure_plan import Action, Asset, ErasurePlan
from remediation_defs.kinds.erasure.identifier_map import Form
from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.kinds.erasure.rehearsal import RehearsalResult
from remediation_defs.kinds.erasure.script import Script
from remediation_defs.kinds.erasure.search import rows
from remediation_defs.model.stages import Step, Verification

_ERASING = (Action.DELETE, Action.MASK, Action.ANONYMISE)


def verification_of(
    migration_id: str, inventory: Inventory, result: RehearsalResult
) -> Verification:
    planned, script = result.planned, result.script
    findings = (
        asset.finding(
            result.proofs.get(asset.table, ()),
            result.limits.get(asset.table, ()),
            _shown(asset, result),
        )
        for asset in result.assets
    )
    return Verification(
        findings=tuple(findings),
        files_read=_files_read(inventory, planned),
        steps=tuple(_steps(migration_id, planned, script, result)),
        blockers=tuple(result.blockers),
        notes=tuple(result.notes),
        data={
            "assets": [asset.model_dump(mode="json") for asset in result.assets],
            "changed": list(planned.changed),
            "holders": {
                key: table.model_dump(mode="json", include={"holders", "texts"})
                for key, table in planned.id_map.tables.items()
                if key in result.sizes
            },
            "script": script.model_dump(mode="json"),
        },
    )


def _steps(
    migration_id: str, planned: ErasurePlan, script: Script, result: RehearsalResult
) -> Iterator[Step]:
    tables = planned.id_map.tables
    erased = [asset for asset in result.assets if asset.action in _ERASING]
    if script.transactions:
        several = len(script.transactions) > 1
        yield Step(
            name="erase",
            description=f"Run the script from `remediate script {migration_id} --bind`."
            + " It needs several transactions, and is safe to run again." * several,
            sql=tuple(script.lines()),
            consumers=tuple(asset.consumer.id for asset in erased),
            notes=tuple(f"{tables[a.table].name}: {a.summary} {_shown(a, result)}" for a in erased),
        )
    yield from _rebuilds(planned, result)
    yield Step(
        name="settle",
        description=f"Run `remediate settle {migration_id}`, which searches the warehouse.",
    )


def _shown(asset: Asset, result: RehearsalResult) -> str:
    """How many of a table's rows the script changed, out of how many."""
    if asset.action not in _ERASING or asset.table not in result.sizes:
        return ""
    table, size = result.planned.id_map.tables[asset.table], rows(result.sizes[asset.table])
    said = []
    for statement, count in zip(result.script.statements, result.counts, strict=True):
        if count and statement.is_on(table):
            done = "anonymised" if statement.masks == ", ".join(table.cleared) else "masked"
            said.append(f"{count:,} of {size} {done if statement.masks else 'deleted'}")
    return f"On the copy: {', '.join(said) or f'0 of {size}'}."


def _rebuilds(planned: ErasurePlan, result: RehearsalResult) -> Iterator[Step]:
    """One step for each run of assets that the same tool rebuilds."""
    tables = planned.id_map.tables
    rebuilt = [
        asset
        for asset in result.assets
        if asset.action is Action.REBUILD and tables[asset.table].form is not Form.VIEW
    ]
    for repository, group in groupby(rebuilt, lambda asset: asset.consumer.repository):
        assets = list(group)
        refreshes = (f"REFRESH MATERIALIZED VIEW {tables[a.table].relation.sql};" for a in assets)
        yield Step(
            name="rebuild",
            description=f"Run dbt in {repository}." if repository else "Refresh these views.",
            sql=() if repository else tuple(refreshes),
            consumers=tuple(asset.consumer.id for asset in assets),
        )


def _files_read(inventory: Inventory, planned: ErasurePlan) -> dict[str, dict[str, str]]:
    """The code that was rehearsed. Seeds are left out: the plan itself asks for their edits."""
    found: dict[str, dict[str, str]] = {}
    for key in planned.rebuilt:
        resource = inventory.resources.get(planned.id_map.tables[key].node)
        if resource and not resource.installed:
            project = resource.project.parsed
            if (path := project.in_repository(resource.node.path)) in project.hashes:
                found.setdefault(project.repository, {})[path] = project.hashes[path]
    return found
