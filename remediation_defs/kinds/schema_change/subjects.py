"""From the relations that a request names to the ones that it means."""

from collections.abc import Sequence
from contextlib import suppress

from remediation_defs.model.change import Change, SchemaChange
from remediation_defs.model.errors import BadInput, RemediationError
from remediation_defs.model.migration import KindName, Request
from remediation_defs.model.relation import Relation, quote
from remediation_defs.operations.registry import operation_for
from remediation_defs.operations.relations import relation_of
from resources.dbt.artifacts import CompiledProject
from resources.dbt.names import find_relation, split_name
from resources.dbt.project import Project
from resources.engines.registry import engine_for, open_warehouse
from resources.services import Services


def resolve_request(
    services: Services, request: SchemaChange, projects: Sequence[Project]
) -> Request:
    if not request.changes:
        raise BadInput("no_change", "The request has no change in it.", "Give at least one.")
    for change in request.changes:
        operation_for(change).validate()
    changes = tuple(
        change.model_copy(
            update={"relation": _resolve(services, change.relation, projects, request.detected)}
        )
        for change in request.changes
    )
    engines = [engine_for(project.target.adapter) for project in projects]
    _ensure_consistent(changes, exact={engine.rules.case_sensitive for engine in engines} == {True})
    first, others = changes[0], len(changes) - 1
    more = f" and {others} more" if others else ""
    return Request(
        kind=KindName.SCHEMA_CHANGE,
        slug="-".join(filter(None, (first.action, relation_of(first).name, first.column))),
        title=f"{str(first)[0].upper()}{str(first)[1:]}{more}",
        body=request.model_copy(update={"changes": changes}).model_dump(mode="json"),
    )


def warehouse_relations(services: Services, projects: Sequence[Project]) -> list[Relation]:
    """Artifacts list only the project's own relations, so they add none."""
    targets = [p.target for p in projects if not isinstance(p, CompiledProject)]
    if projects and not targets:
        return []
    warehouse = open_warehouse(targets, services.settings.sandbox)
    return list(warehouse.tables(missing_ok=True))


def _resolve(services: Services, text: str, projects: Sequence[Project], detected: bool) -> str:
    try:
        return _spelled(find_relation(text, projects))
    except BadInput as error:
        if error.code != "unknown_relation":
            raise
    if detected:
        return text
    known: list[Relation] = []
    with suppress(RemediationError):
        known = warehouse_relations(services, projects)
    if not projects and (text.startswith("urn:") or len(split_name(text)) == 3):
        return text
    return _spelled(find_relation(text, projects, known))


def _spelled(relation: Relation) -> str:
    parts = (relation.database, relation.schema, relation.name)
    return ".".join(part if split_name(part) == (part,) else quote(part) for part in parts)


def _ensure_consistent(changes: Sequence[Change], *, exact: bool) -> None:
    """`exact` where names that differ only in case are different columns."""
    seen: dict[tuple[str, ...], Change] = {}
    for change in changes:
        for aspect, column in operation_for(change).claims(str if exact else str.lower):
            claim = (change.relation, aspect, column)
            if claim in seen:
                raise BadInput(
                    "conflicting_changes",
                    f"These cannot both happen: {seen[claim]}, and {change}.",
                    "Keep one of them.",
                )
            seen[claim] = change
