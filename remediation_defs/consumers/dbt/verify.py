"""Proving a draft: its patched files are parsed, bound again and really built."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from remediation_defs.consumers.dbt.builds import Builds
from remediation_defs.consumers.dbt.draft import Draft, Entry
from remediation_defs.consumers.dbt.graph import Member, Unit
from remediation_defs.consumers.dbt.history import rehearse_history
from remediation_defs.consumers.dbt.patches import colliding, file_patches
from remediation_defs.consumers.dbt.project_tests import Suite
from remediation_defs.consumers.dbt.runner import brief
from remediation_defs.consumers.dbt.template import Template
from remediation_defs.consumers.dbt.walk import Walk
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.consumer import Proof
from remediation_defs.repair.edits import Hold
from remediation_defs.repair.reasons import Reason
from resources.dbt.session import ParseError

Files = Mapping[Unit, Mapping[str, str]]
_PATIENCE = 5  # rounds in which a failed repair may be replaced by another


def verify_draft(bench: Workbench, walk: Walk, draft: Draft) -> Draft:
    """Whatever fails is repaired another way or held, until all that is left passes together."""
    rounds, names = 0, dict[str, str]()
    while True:
        checked, setbacks = check_draft(bench, walk, draft)
        names |= {key: entry.name for key, entry in checked.items() if entry.name}
        if not setbacks:
            entries = {
                key: replace(entry, name=names.get(key, "")) for key, entry in checked.items()
            }
            return replace(draft, entries=entries)
        rounds += 1
        for key, hold in setbacks.items():
            _rule_out(bench, walk, draft, key, hold, final=rounds > _PATIENCE)
        bench.services.progress(
            f"{len(setbacks)} did not verify; trying again without those repairs"
        )
        draft = walk.draft(draft.limits)


def check_draft(
    bench: Workbench, walk: Walk, draft: Draft, files: Files | None = None
) -> tuple[dict[str, Entry], dict[str, Hold]]:
    """The entries with the evidence they earned, and what failed. Both are by member key.

    `files` stand in for the draft's own patches: the code as someone later merged it.
    """
    entries, setbacks = dict(draft.entries), dict[str, Hold]()
    own = files is None
    if files is None:
        files = _patched_files(bench, draft, setbacks)
    patched = {} if setbacks else _parsed(bench, draft, files, setbacks)
    if setbacks:
        return entries, setbacks
    if own:
        setbacks |= _no_longer_equivalent(bench, walk, draft, patched)
    suite = Suite(bench, draft, files, patched)
    builds = Builds(bench, draft, files, patched, suite.relations())
    builds.run(entries, setbacks)
    if not setbacks:
        suite.run(entries, setbacks)
    if not setbacks:
        rehearse_history(bench, draft, builds, entries, setbacks)
    return entries, setbacks


def _rule_out(
    bench: Workbench, walk: Walk, draft: Draft, key: str, hold: Hold, *, final: bool
) -> None:
    member, entry, limits = bench.graph.members[key], draft.entries.get(key), draft.limits
    renames = entry and entry.shift and entry.shift.renamed and member.relation not in bench.roots
    flowing = (
        {key} if renames else set() if member.built else set(walk.renaming_parents(draft, member))
    )
    tried = limits.failed.setdefault(key, {})
    method = walk.method(key)
    if flowing - limits.contained and not final:
        limits.contained |= flowing
    elif member.kind in ("model", "snapshot") and method and method not in tried and not final:
        tried[method] = hold
    else:
        limits.held[key] = next(iter(tried.values()), hold)


def _patched_files(bench: Workbench, draft: Draft, setbacks: dict[str, Hold]) -> Files:
    files = defaultdict[Unit, dict[str, str]](dict)
    for unit, path, patch in file_patches(bench, draft.entries):
        if keys := colliding(patch):
            hold = Hold(Reason.SHARED_DEFINITION, "Its edit overlaps another consumer's.", path)
            setbacks.update(dict.fromkeys(keys, hold))
        else:
            files[unit][path] = patch.after
    return files


def _parsed(
    bench: Workbench, draft: Draft, files: Files, setbacks: dict[str, Hold]
) -> dict[Unit, Unit]:
    patched = {}
    for unit in bench.graph.units:
        try:
            patched[unit] = (
                Unit.of(bench.runner.checkout(unit, files[unit])) if files.get(unit) else unit
            )
        except ParseError as error:
            hold = Hold(Reason.BUILD_FAILS, f"dbt cannot parse the patch: {brief(error.message)}")
            setbacks.update(dict.fromkeys(_unparsable(bench, draft, unit, error.message), hold))
    return patched


def _unparsable(bench: Workbench, draft: Draft, unit: Unit, message: str) -> list[str]:
    """The consumers whose edits stop dbt parsing; all of them, if none does so alone."""
    members = bench.graph.members
    edited = {
        key: entry
        for key, entry in draft.entries.items()
        if entry.edits and members[key].unit is unit
    }
    named = [key for key, entry in edited.items() if any(e.path in message for e in entry.edits)]
    culprits = []
    for key in named or edited:
        try:
            alone = file_patches(bench, {key: edited[key]})
            bench.runner.checkout(unit, {path: patch.after for _, path, patch in alone})
        except ParseError:
            culprits.append(key)
    return (
        culprits
        or named
        or list(edited)
        or [key for key in draft.entries if members[key].unit is unit]
    )


def _no_longer_equivalent(
    bench: Workbench, walk: Walk, draft: Draft, patched: Mapping[Unit, Unit]
) -> Iterator[tuple[str, Hold]]:
    """Bind what dbt reads from the patched files, not what the repair believes that it wrote."""
    for key, entry in draft.entries.items():
        member = bench.graph.members[key]
        unit = patched[member.unit]
        if Proof.EQUIVALENT not in entry.proofs or member.generic or unit is member.unit:
            continue
        node = unit.project.nodes.get(member.node.unique_id)
        if (
            node
            and unit.code.texts(node) == member.unit.code.texts(member.node)
            and not entry.edits
        ):
            continue
        judge = walk.judge(key) if entry.examined else None
        if node and judge:
            template = Template(
                Member(key, unit, node, member.relation), bench.runner.reader(member.unit)
            )
            if judge.rebind(template.pieces, template) is not None:
                continue
        elif node and unit.code.texts(node) == member.unit.code.texts(member.node):
            continue
        yield key, Hold(Reason.NO_SAFE_EDIT, "As patched, it no longer binds as it does today.")
