"""The steps that get bad data out of every table, upstreams first. The product runs none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from remediation_defs.kinds.incident.dbt_commands import DbtCommands, every_batch
from remediation_defs.kinds.incident.downstream import Builder, Reached, Storage
from remediation_defs.model.settings import Settings
from remediation_defs.model.stages import Step
from remediation_defs.model.wording import first_few
from resources.catalog.urns import entity_type
from resources.engines.registry import engine_for

_NAMED = 5  # in one sentence
_FULL_REFRESH = "--full-refresh"
_LOSES = (
    "A full refresh loses rows that the inputs no longer hold, and values that were fixed at load "
    "time. Copy the table first if it may have any."
)
_BATCHES = (
    "An ordinary run redoes only the latest batches. This one redoes all since `begin`, because "
    "bad rows can have any event time, and so loses rows that the inputs no longer hold."
)


@dataclass(frozen=True)
class _Remedy:
    name: str
    description: str
    arguments: tuple[str, ...] = ()  # dbt's; none if there is no command
    note: str = ""
    by_hand: bool = False  # no command alone heals it


_RUN = _Remedy("run", "run the tables and views", ("run",))
_SEED = _Remedy("seed", "load the corrected seeds", ("seed",))
_RECREATE = _Remedy("recreate", "recreate the materialized views", ("run", _FULL_REFRESH))
_INCREMENTAL = _Remedy(
    "full_refresh",
    "fully refresh the incremental models, which an ordinary run will not heal",
    ("run", _FULL_REFRESH),
    _LOSES,
)
_CUSTOM = _Remedy(
    "custom",
    "fully refresh the models with a custom materialization",
    ("run", _FULL_REFRESH),
    f"Check that the materialization replaces every row under {_FULL_REFRESH}. {_LOSES}",
    by_hand=True,
)
_PROTECTED = _Remedy(
    "protected",
    "correct by hand the models with `full_refresh: false`, which no dbt command heals",
    note=f"dbt ignores {_FULL_REFRESH} for these. Update the bad rows, or delete the rows from the "
    "first bad load on and run the model. If its inputs still hold all of its history, you can "
    "instead lift the setting for one full refresh.",
    by_hand=True,
)
_READS_ITSELF = _Remedy(
    "reads_itself",
    "correct by hand the tables that read their own last build, then run them",
    ("run",),
    "A run carries the bad rows over from `this`. Update or delete them first.",
    by_hand=True,
)
_SNAPSHOT = _Remedy(
    "snapshot",
    "correct by hand the snapshots, whose history no dbt command heals, then take new ones",
    ("snapshot",),
    "The bad versions stay. Update them, or delete them and reopen the versions that they closed "
    "(`dbt_valid_to`). The timestamp strategy sees a corrected row only if its `updated_at` moved. "
    "Never drop a snapshot: its history cannot be rebuilt.",
    by_hand=True,
)
_OUTSIDE = _Remedy(
    "outside_dbt",
    "Have their owners reload the tables that no configured dbt project builds",
    note="Only the catalog knows these. If a load appends or merges, remove the bad rows first.",
    by_hand=True,
)
_REMEDIES = {
    Storage.TABLE: _RUN,
    Storage.VIEW: _RUN,  # it holds no rows, but PostgreSQL drops it when its table is rebuilt
    Storage.SEED: _SEED,
    Storage.SNAPSHOT: _SNAPSHOT,
    Storage.READS_ITSELF: _READS_ITSELF,
    Storage.INCREMENTAL: _INCREMENTAL,
    Storage.CUSTOM: _CUSTOM,
    Storage.MATERIALIZED_VIEW: _RECREATE,
}


@dataclass
class _Group:
    """Tables that one command rebuilds."""

    remedy: _Remedy
    project: tuple[str, str] | None  # repository and folder
    tables: list[Reached] = field(default_factory=list)


def rebuild_steps(settings: Settings, reached: Sequence[Reached]) -> tuple[Step, ...]:
    """`reached` lists upstreams first. There are no steps if there is nothing to rebuild."""
    waits_for = _uncorrected_upstreams(reached)
    commands: dict[tuple[str, str] | None, DbtCommands] = {}
    steps = []
    for group in _groups(reached):
        if group.project not in commands and (builder := group.tables[0].builder):
            commands[group.project] = DbtCommands(settings, builder.project)
        steps.append(_step(group, commands.get(group.project), waits_for))
    if shown := [each.id for each in reached if _shows_data(each)]:
        description = "Refresh any extract or cache behind the dashboards and charts"
        steps.append(Step(name="refresh", description=description, consumers=tuple(shown)))
    roots = first_few((each.name for each in reached if each.is_root), _NAMED)
    first = Step(name="correct", description=f"Correct the bad data of {roots}, or its cause")
    return (first, *steps) if steps else ()


def _shows_data(reached: Reached) -> bool:
    return any(entity_type(urn) in ("chart", "dashboard") for urn in reached.urns)


def _remedy(table: Reached) -> _Remedy | None:
    if table.storage in (Storage.NO_TABLE, Storage.EPHEMERAL):
        return None
    if table.builder is None:
        return None if table.is_root or table.storage is Storage.VIEW else _OUTSIDE
    protected = table.builder.node.config.get("full_refresh") is False
    if table.storage is Storage.MICROBATCH:
        return _microbatch(table.builder, protected)
    if protected and table.storage in (Storage.INCREMENTAL, Storage.CUSTOM):
        return _PROTECTED
    return _REMEDIES[table.storage]


def _microbatch(builder: Builder, protected: bool) -> _Remedy:
    description = "rerun every batch of the microbatch models, which an ordinary run will not heal"
    arguments = ("run", *every_batch(builder.node))
    # Some engines delete a batch and write it again. The others only add to it or overwrite it.
    if engine_for(builder.project.target.adapter).rules.microbatch_deletes_rows:
        note = f"{_BATCHES} Narrow the times if you know those of the bad rows."
        return _Remedy("microbatch", description, arguments, note)
    if not protected:
        note = f"{_BATCHES} To narrow the times, leave {_FULL_REFRESH} out, or the rest is lost."
        return _Remedy("microbatch", description, (*arguments, _FULL_REFRESH), note)
    note = f"{_BATCHES} On this warehouse, rows that left the inputs can stay: delete them by hand."
    return _Remedy("microbatch", description, arguments, note, by_hand=True)


def _groups(reached: Sequence[Reached]) -> list[_Group]:
    """Each table joins the first command of its sort that runs late enough for it."""
    by_id = {each.id: each for each in reached}
    groups: list[_Group] = []
    position: dict[str, int] = {}
    for table in reached:
        earliest = max(
            (
                position[id_] if _dbt_orders(by_id[id_], table) else position[id_] + 1
                for id_ in table.upstreams
                if id_ in position
            ),
            default=0,
        )
        if (remedy := _remedy(table)) is None:
            if any(id_ in position for id_ in table.upstreams):
                position[table.id] = earliest
            continue
        project = _project_of(table)
        fitting = (
            index
            for index, group in enumerate(groups[earliest:], earliest)
            if (group.remedy, group.project) == (remedy, project)
        )
        position[table.id] = next(fitting, len(groups))
        if position[table.id] == len(groups):
            groups.append(_Group(remedy, project))
        groups[position[table.id]].tables.append(table)
    return groups


def _project_of(table: Reached) -> tuple[str, str] | None:
    builder = table.builder
    return (builder.project.repository, builder.project.folder) if builder else None


def _dbt_orders(upstream: Reached, table: Reached) -> bool:
    """Within one command dbt follows `ref`, but not a source that is really one of its models."""
    if not (upstream.builder and table.builder):
        return upstream.builder is table.builder  # a step without a command lists them in order
    same_project = _project_of(upstream) == _project_of(table)
    return same_project and upstream.builder.node.unique_id in table.builder.node.parents


def _uncorrected_upstreams(reached: Sequence[Reached]) -> dict[str, set[str]]:
    """By ID, the names of the tables upstream that need a person's work."""
    found: dict[str, set[str]] = {}
    passed_on: dict[str, set[str]] = {}
    for table in reached:
        found[table.id] = {name for id_ in table.upstreams for name in passed_on.get(id_, ())}
        remedy = _remedy(table)
        passed_on[table.id] = found[table.id] | (
            {table.name} if remedy and remedy.by_hand else set()
        )
    return found


def _step(group: _Group, dbt: DbtCommands | None, waits_for: dict[str, set[str]]) -> Step:
    remedy = group.remedy
    nodes = [table.builder.node for table in group.tables if table.builder]
    return Step(
        name=remedy.name,
        description=f"{dbt.place}, {remedy.description}" if dbt else remedy.description,
        commands=(dbt.line(remedy.arguments, nodes),) if dbt and remedy.arguments else (),
        consumers=tuple(table.id for table in group.tables),
        notes=tuple(_notes(group, waits_for)),
    )


def _notes(group: _Group, waits_for: dict[str, set[str]]) -> Iterator[str]:
    if group.remedy.note:
        yield group.remedy.note
    if waiting := [table for table in group.tables if waits_for[table.id]]:
        upstreams = sorted({name for table in waiting for name in waits_for[table.id]})
        first = first_few(upstreams, _NAMED)
        names = first_few((table.name for table in waiting), _NAMED)
        yield f"Still bad after this, unless you first corrected {first}: {names}."
    if unseen := [table.name for table in group.tables if not table.urns]:
        yield f"In the dbt project, but not in the catalog's lineage: {first_few(unseen, _NAMED)}."
    if group.project is None:
        for storage, what in (
            (Storage.INCREMENTAL, "dbt incremental models, which need a full refresh"),
            (Storage.SNAPSHOT, "dbt snapshots, whose history must be corrected by hand"),
        ):
            if alike := [table.name for table in group.tables if table.storage is storage]:
                yield f"The catalog calls these {what}: {first_few(alike, _NAMED)}."
