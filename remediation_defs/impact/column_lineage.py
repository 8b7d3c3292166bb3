"""Column lineage for dbt models, snapshots and warehouse views, each bound after what it reads."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from sqlglot.errors import SqlglotError

from remediation_defs.impact.bound_models import BUILT_FROM_CODE
from remediation_defs.impact.column_sources import QueryLineage, Source, trace_query
from remediation_defs.impact.ordering import upstreams_first
from remediation_defs.model.errors import Failure
from remediation_defs.model.relation import Relation, possible_relations
from resources.dbt.artifacts import CompiledProject
from resources.dbt.offline import OfflineDbt
from resources.dbt.project import Node, Project, Rendering
from resources.engines.interface import Tables, Target, Warehouse
from resources.engines.registry import engine_for
from resources.engines.stored_code import query_of, stored_code

_SNAPSHOT_COLUMNS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")


@dataclass(frozen=True)
class Definition:
    """The SQL that makes one relation."""

    relation: Relation
    target: Target
    queries: tuple[str, ...]  # one for each Jinja branch; empty where it could not be rendered
    node: Node | None = None  # None for a view that dbt does not build
    parents: tuple[Relation, ...] = ()


# One adapter's relations, folded, with their columns where those are known.
KnownColumns = dict[Relation, tuple[str, ...]]


def project_definitions(project: Project, dbt: OfflineDbt, tables: Tables) -> list[Definition]:
    nodes = [n for n in project.nodes.values() if n.resource_type in BUILT_FROM_CODE]
    written = [node for node in nodes if node.language == "sql"]
    if isinstance(project, CompiledProject):
        queries = {node.unique_id: [project.compiled_sql(node)] for node in written}
    else:
        try:
            queries = _render(project, written, dbt, tables)
        except Failure:  # dbt hung or died in a template, which leaves the table lineage valid
            queries = {}
    return [
        Definition(
            node.relation,
            project.target,
            tuple(dict.fromkeys(queries.get(node.unique_id, [""]))),
            node,
            tuple(
                parent.relation
                for parent in map(project.nodes.get, node.parents)
                if parent and parent.relation
            ),
        )
        for node in nodes
        if node.relation
    ]


def view_definitions(warehouse: Warehouse, target: Target, tables: Tables) -> list[Definition]:
    views = []
    for relation, sql in stored_code(warehouse, target.adapter).items():
        if relation in tables and sql:
            with suppress(SqlglotError):  # then it does not bind either
                sql = query_of(relation, sql, target.adapter)
            views.append(Definition(relation, target, (sql,)))
    return views


def trace_definitions(
    definitions: Sequence[Definition], columns: KnownColumns
) -> list[tuple[Definition, QueryLineage]]:
    """Updates `columns` with those that the code gives, which the warehouse may lack."""
    by_name = {str(each.relation.folded): each for each in definitions}
    reads = {name: [str(p.folded) for p in each.parents] for name, each in by_name.items()}
    traced = []
    for definition in (by_name[name] for name in upstreams_first(sorted(by_name), reads)):
        key, node = definition.relation.folded, definition.node
        lineage = _trace(definition, columns)
        stored = columns.get(key, ())
        lineage = _with_engine_names(lineage, stored, definition.target)
        if lineage.bound and node:
            added = (*stored, *_SNAPSHOT_COLUMNS) if node.resource_type == "snapshot" else ()
            columns[key] = _spelled((*lineage.outputs, *added), stored, definition.target)
        elif lineage.bound and len(stored) == len(lineage.outputs):
            # `create view v (a, b)` names its columns apart from its query.
            names = [engine_for(definition.target.adapter).fold(name) for name in stored]
            if set(names) != set(lineage.outputs):
                outputs = dict(zip(names, lineage.outputs.values(), strict=True))
                lineage = replace(lineage, outputs=outputs)
        traced.append((definition, lineage))
    return traced


def _render(
    project: Project, nodes: Sequence[Node], dbt: OfflineDbt, tables: Tables
) -> dict[str, list[str]]:
    renderings = [Rendering(node.unique_id) for node in nodes]
    renderings += [
        Rendering(node.unique_id, incremental=True)
        for node in nodes
        if node.materialized == "incremental"
    ]
    # Most need no table, and their SQL then stays cached however the warehouse changes.
    rendered = dbt.render(project, renderings, {})
    failed = [place for place, each in enumerate(rendered) if each.error] if tables else []
    again = dbt.render(project, [renderings[place] for place in failed], tables)
    retried = dict(zip(failed, again, strict=True))
    queries: dict[str, list[str]] = {}
    for place, rendering in enumerate(renderings):
        queries.setdefault(rendering.node, []).append(retried.get(place, rendered[place]).sql)
    return queries


def _trace(definition: Definition, columns: KnownColumns) -> QueryLineage:
    """Its branches together. It counts as bound only if all of them are."""
    adapter, key = definition.target.adapter, definition.relation.folded
    branches: list[QueryLineage] = []
    for sql in definition.queries:
        branches.append(trace_query(sql, adapter, partial(_find, definition, columns)))
        if not columns.get(key):  # a later run reads what the first one built
            columns[key] = tuple(branches[0].outputs)
    outputs = {name: set[Source]() for branch in branches for name in branch.outputs}
    for branch in branches:
        for name, sources in branch.outputs.items():
            outputs[name] |= {source for source in sources if source[0] != key}
    return QueryLineage(
        tables=frozenset(table for branch in branches for table in branch.tables) - {key},
        outputs=outputs,
        uses=frozenset(use for branch in branches for use in branch.uses if use[0] != key),
        bound=all(branch.bound for branch in branches),
    )


def _with_engine_names(
    lineage: QueryLineage, stored: Sequence[str], target: Target
) -> QueryLineage:
    """An output with no alias, such as `count(*)`, has the name that the warehouse gave it."""
    names = [engine_for(target.adapter).fold(name) for name in stored]
    outputs = {}
    for place, (name, sources) in enumerate(lineage.outputs.items()):
        unnamed = name == f"_col_{place}" and place < len(names)
        outputs[names[place] if unnamed and names[place] not in lineage.outputs else name] = sources
    return replace(lineage, outputs=outputs)


def _spelled(names: Sequence[str], stored: Sequence[str], target: Target) -> tuple[str, ...]:
    spellings = {engine_for(target.adapter).fold(name): name for name in stored}
    return tuple(dict.fromkeys(spellings.get(name, name) for name in names))


def _find(
    reader: Definition, columns: KnownColumns, parts: Sequence[str]
) -> tuple[Relation, Sequence[str]] | None:
    possible = possible_relations(parts, reader.relation.database, _search_path(reader))
    return next(((r.folded, columns[r.folded]) for r in possible if r.folded in columns), None)


def _search_path(reader: Definition) -> list[str]:
    output = reader.target.output
    given = output.get("search_path") or (output.get("settings") or {}).get("search_path") or ""
    schemas = [name.strip(' "') for name in str(given).split(",") if given]
    rules = engine_for(reader.target.adapter).rules
    own = [reader.relation.schema] if not reader.node and rules.views_search_own_schema else []
    return [*own, *(schemas or ("main", "public"))]
