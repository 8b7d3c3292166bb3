"""Adding to a draft the edits and holds that lie outside SQL."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from remediation_defs.consumers.dbt.draft import Draft, Entry
from remediation_defs.consumers.dbt.graph import Member, Unit
from remediation_defs.consumers.dbt.properties import companion, paperwork
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.relation import Relation, quote
from remediation_defs.model.table_diff import Shift
from remediation_defs.repair.edits import Edit
from remediation_defs.repair.reasons import Reason

_HOLDS_IF = {"not_null": "count({0}) = count(*)", "unique": "count({0}) = count(distinct {0})"}


def add_papers(bench: Workbench, draft: Draft) -> None:
    """May add to the draft's limits, after which it has to be made again."""
    graph = bench.graph
    shifts = draft.shifts(graph, bench.roots)
    held = {key for key, entry in draft.entries.items() if entry.hold}
    for unit in graph.units:
        owners = {
            owner: shift
            for key, shift in shifts.items()
            for owner in graph.owners.get(key, ())
            if owner.unit is unit and (key in bench.roots or owner.key not in held)
        }
        if owners:
            _follow(bench, draft, unit, owners)
    if bench.services.settings.repair.companion_yaml:
        for key, entry in draft.entries.items():
            member = graph.members[key]
            if entry.edits and not entry.hold and member.kind == "model":
                draft.entries[key] = _with_edits(entry, tuple(_companions(bench, draft, member)))


def _follow(bench: Workbench, draft: Draft, unit: Unit, owners: Mapping[Member, Shift]) -> None:
    graph, limits = bench.graph, draft.limits
    # A source cannot keep its old names, wherever the change began.
    producers = [m.node.unique_id for m in owners if m.relation in bench.roots or not m.built]
    shifts = {member.node.unique_id: shift for member, shift in owners.items()}
    papers = paperwork(unit.project, bench.runner.reader(unit), shifts, producers=producers)
    broken = draft.broken(graph, bench.roots)
    for unique_id in sorted({*papers.edits, *papers.holds, *papers.contain, *papers.removed_tests}):
        member = graph.member(unit, unique_id)
        if member is None:
            continue
        entry = draft.entries.get(member.key, Entry(Reason.NOT_USED))
        if unique_id in papers.removed_tests:
            draft.entries.pop(member.key, None)
        elif unique_id in papers.contain:
            limits.contained.add(member.key)
        elif entry.hold:
            continue
        elif hold := papers.holds.get(unique_id):
            limits.held[member.key] = hold
            draft.entries[member.key] = Entry(hold.reason, hold)
        elif graph.reads[member.key] & broken:
            draft.entries[member.key] = Entry.held(Reason.UPSTREAM_HELD, "Its model is held.")
        else:
            draft.entries[member.key] = _with_edits(entry, papers.edits[unique_id])
    for key, hold in limits.held.items():
        draft.entries.setdefault(key, Entry(hold.reason, hold))


def _with_edits(entry: Entry, edits: tuple[Edit, ...]) -> Entry:
    reason = entry.reason if entry.edits or not edits else Reason.YAML_UPDATED
    return replace(entry, reason=reason, edits=tuple(sorted({*entry.edits, *edits})))


def _companions(bench: Workbench, draft: Draft, member: Member) -> Iterator[Edit]:
    entry, read = draft.entries[member.key], bench.runner.reader(member.unit)
    documented = {name.lower() for name in member.node.columns}
    carried = [item for item in entry.carries.items() if item[0].lower() not in documented]
    # One entry a model: two would each try to create the same place in the file.
    for name, (relation, column) in carried[:1]:
        described, tests = _upstream(bench, draft, relation, column)
        tests = [
            test
            for test in tests
            if member.node.relation and _holds(bench, member.node.relation, name, test)
        ]
        new_name = entry.shift.renamed.get(name, name) if entry.shift else name
        if described.get("description") or tests:
            yield from companion(member.unit.project, read, member.node, new_name, described, tests)


def _upstream(
    bench: Workbench, draft: Draft, relation: Relation, column: str
) -> tuple[Mapping[str, object], list[str]]:
    """How the nearest upstream describes the column, and its simple tests that hold there."""
    graph = bench.graph
    for owner in graph.owners.get(relation, ()):
        for name, described in owner.node.columns.items():
            if name.lower() == column.lower() and owner.node.relation:
                declared = {
                    test.node.details["test_metadata"]["name"]
                    for test in graph.readers[relation]
                    if test.generic and test.node.details.get("column_name") == name
                }
                tests = [
                    t
                    for t in _HOLDS_IF
                    if t in declared and _holds(bench, owner.node.relation, column, t)
                ]
                return described, tests
        carries = draft.entries[owner.key].carries if owner.key in draft.entries else {}
        if column in carries:
            return _upstream(bench, draft, *carries[column])
    return {}, []


def _holds(bench: Workbench, relation: Relation, column: str, test: str) -> bool:
    condition = _HOLDS_IF[test].format(quote(column))
    query = f"select count(*) > 0 and {condition} from {relation.sql}"
    return bool(bench.worlds.before().execute(query)[0][0])
