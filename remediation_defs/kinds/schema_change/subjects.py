"""From the relations that a request names to the ones that it means."""

from collections.abc import Sequence
from contextlib import suppress

from remediation_defs.model.change import Action, Change, SchemaChange
from remediation_defs.model.errors import BadInput, RemediationError
from remediation_defs.model.migration import KindName, Request
from remediation_defs.model.relation import Relation, quote
from remediation_defs.operations.relations import relation_of
from resources.dbt.artifacts import CompiledProject
from resources.dbt.names import find_relation, split_name
from resources.dbt.project import Project
from resources.engines.registry import open_warehouse
from resources.services import Services

_LONGEST_NAME = 255


def resolve_request(
    services: Services, request: SchemaChange, projects: Sequence[Project]
) -> Request:
    if not request.changes:
        raise BadInput("no_change", "The request has no change in it.", "Give at least one.")
    changes = tuple(
        _checked(change).model_copy(
            update={"relation": _resolve(services, change.relation, projects, request.detected)}
        )
        for change in request.changes
    )
    adapters = {project.target.adapter for project in projects}
    _ensure_consistent(changes, exact=adapters == {"postgres"})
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


def _checked(change: Change) -> Change:
    if change.action is not Action.RENAME_TABLE and not change.column:
        raise BadInput("bad_change", f"A {change.action} needs a column.", "Give RELATION.COLUMN.")
    if change.action is not Action.DROP and not change.to.strip():
        raise BadInput("bad_change", f"Nothing says what {change} should become.", "Give it.")
    name = change.to if change.action in (Action.RENAME, Action.RENAME_TABLE) else ""
    # The name is written into templates, where Jinja would run it.
    if len(name) > _LONGEST_NAME or not name.isprintable() or any(c in name for c in "{}\\"):
        raise BadInput(
            "bad_name",
            f"{name[:80]!r} cannot be written into a dbt project.",
            f"Use at most {_LONGEST_NAME} printable characters, without braces or backslashes.",
        )
    return change


def _ensure_consistent(changes: Sequence[Change], *, exact: bool) -> None:
    """`exact` where names that differ only in case are different columns."""
    seen: dict[tuple[str, ...], Change] = {}
    spelled = str if exact else str.lower
    for change in changes:
        column, renames = spelled(change.column), change.action is Action.RENAME
        aspects = {Action.DROP: ("rename", "retype")}.get(change.action, (change.action,))
        claims = [(change.relation, column, aspect) for aspect in aspects]
        for claim in [*claims, *[(change.relation, spelled(change.to), "taken")] * renames]:
            if claim in seen:
                raise BadInput(
                    "conflicting_changes",
                    f"These cannot both happen: {seen[claim]}, and {change}.",
                    "Keep one of them.",
                )
            seen[claim] = change
