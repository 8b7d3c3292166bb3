"""The operator's steps, and the verification that holds them."""

from collections.abc import Iterator
from itertools import groupby

from remediation_defs.kinds.erasure.atlas import Form
from remediation_defs.kinds.erasure.dossier import Action, Dossier
from remediation_defs.kinds.erasure.estate import Estate
from remediation_defs.kinds.erasure.rehearsal import Result
from remediation_defs.kinds.erasure.script import Script
from remediation_defs.kinds.erasure.search import rows
from remediation_defs.model.stages import Step, Verification


def verification_of(
    migration_id: str, estate: Estate, dossier: Dossier, script: Script, result: Result
) -> Verification:
    findings = (
        asset.finding(result.proofs.get(asset.table, ()), result.limits.get(asset.table, ()))
        for asset in result.assets
    )
    return Verification(
        findings=tuple(findings),
        files_read=_files_read(estate, dossier),
        steps=tuple(_steps(migration_id, dossier, script, result)),
        blockers=tuple(result.blockers),
        notes=tuple(result.notes),
        data={
            "assets": [asset.model_dump(mode="json") for asset in result.assets],
            "script": script.model_dump(mode="json"),
        },
    )


def _steps(migration_id: str, dossier: Dossier, script: Script, result: Result) -> Iterator[Step]:
    tables = dossier.atlas.tables
    erased = [asset for asset in result.assets if asset.action in (Action.DELETE, Action.MASK)]
    counts: dict[str, list[str]] = {}
    for statement, count in zip(script.statements, result.counts, strict=False):
        done = f"{rows(count)} {'masked' if statement.masks else 'deleted'}"
        counts.setdefault(statement.table, []).extend([done] if count else [])
    if script.transactions:
        several = len(script.transactions) > 1
        yield Step(
            name="erase",
            description=f"Run the script from `remediate script {migration_id} --bind`."
            + " It needs several transactions, and is safe to run again." * several,
            sql=tuple(script.lines()),
            consumers=tuple(asset.consumer.id for asset in erased),
            notes=tuple(
                f"{tables[a.table].name}: {a.summary} On the copy: "
                f"{', '.join(counts.get(tables[a.table].name, ())) or 'no rows'}."
                for a in erased
            ),
        )
    yield from _rebuilds(dossier, result)
    yield Step(
        name="settle",
        description=f"Run `remediate settle {migration_id}`, which searches the warehouse.",
    )


def _rebuilds(dossier: Dossier, result: Result) -> Iterator[Step]:
    """One step for each run of assets that the same tool rebuilds."""
    tables = dossier.atlas.tables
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


def _files_read(estate: Estate, dossier: Dossier) -> dict[str, dict[str, str]]:
    """The code that was rehearsed. Seeds are left out: the plan itself asks for their edits."""
    found: dict[str, dict[str, str]] = {}
    for key in dossier.rebuilt:
        project, node = estate.nodes.get(dossier.atlas.tables[key].node, (None, None))
        if project and node and node.package == project.name:
            path = project.in_repository(node.path)
            if path in project.hashes:
                found.setdefault(project.repository, {})[path] = project.hashes[path]
    return found
