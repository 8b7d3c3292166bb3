"""Views that live in the warehouse and in no repository. We cannot patch them, so we hold them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from sqlglot import Dialect
from sqlglot.tokenizer_core import TokenType

from remediation_defs.kinds.schema_change.dbt.graph import Graph
from remediation_defs.kinds.schema_change.reasons import NEXT_STEPS, Reason
from remediation_defs.kinds.schema_change.sql.bind import bind
from remediation_defs.kinds.schema_change.sql.names import word_pattern
from remediation_defs.kinds.schema_change.sql.repair import repair_sql, rewritten
from remediation_defs.kinds.schema_change.sql.schemas import Schemas
from remediation_defs.model.consumer import Consumer, Finding, Verdict
from remediation_defs.model.relation import Relation
from resources.sandbox.interface import Warehouse

_LISTINGS = {
    "duckdb": "select database_name, schema_name, view_name, sql from duckdb_views",
    "postgres": "select current_database(), schemaname, viewname, definition from pg_views "
    "where schemaname not in ('pg_catalog', 'information_schema')",
}


def views_over(
    warehouse: Warehouse, graph: Graph, roots: Collection[Relation]
) -> dict[Relation, str]:
    """The queries of the views that may read these relations, each after those it reads."""
    rows = warehouse.query(_LISTINGS[graph.dialect])
    views = {graph.key(Relation(*names)): sql for *names, sql in rows}
    views = {
        key: sql
        for key, sql in sorted(views.items())
        if not graph.builder(key) and key not in roots
    }
    found, names = dict[Relation, str](), {root.name for root in roots}
    while new := [
        key for key in views if key not in found and word_pattern(names).search(views[key])
    ]:
        found |= {key: _query(views[key], graph.dialect) for key in new}
        names |= {key.name for key in new}
    return found


def broken_views(
    views: Mapping[Relation, str], schemas: Schemas, *, lossy: bool
) -> dict[Relation, str]:
    """Those that the change breaks or alters, and how."""
    if schemas.dialect == "postgres":  # whose views follow a rename by themselves
        kept = {key: replace(s, renamed={}, moved_to="") for key, s in schemas.shifts.items()}
        schemas = replace(schemas, shifts=kept)
    broken: dict[Relation, str] = {}
    for _ in views:
        for key, query in views.items():
            own = replace(
                schemas, database=key.database, search_path=(key.schema, *schemas.search_path)
            )
            if key not in broken and (problem := _problem(query, own, broken, lossy)):
                broken[key] = problem
    return broken


def view_findings(broken: Mapping[Relation, str]) -> Iterator[Finding]:
    for key, detail in broken.items():
        yield Finding(
            consumer=Consumer(id=f"view:{key}", name=f"{key.schema}.{key.name}", kind="view"),
            verdict=Verdict.HELD,
            reason=Reason.WAREHOUSE_VIEW,
            detail=detail,
            next_step=NEXT_STEPS[Reason.WAREHOUSE_VIEW],
        )


def _problem(query: str, schemas: Schemas, broken: Collection[Relation], lossy: bool) -> str:
    repair = repair_sql(query, schemas)
    if held := sorted(repair.reads & set(broken)):
        return f"It reads the view {held[0].name}, which is held."
    if not repair.reads & schemas.shifts.keys():
        return ""
    ahead = bind(query, schemas).unbound & {schemas.fold(name) for name in schemas.new_names}
    if ahead and not bind(query, schemas, after=True).unbound:
        return ""  # it has been redefined already
    if repair.rewrites:
        suggestion = " ".join(rewritten(query, repair.rewrites).split())
        return f"It depends on a name that changes. This query, unverified, would not: {suggestion}"
    if repair.rewrites is None or (repair.retyped and lossy):
        return "It depends on a column that changes."
    return ""


def _query(definition: str, dialect: str) -> str:
    """DuckDB gives the whole `create view ... as` statement."""
    tokens = Dialect.get_or_raise(dialect).tokenize(definition)
    if tokens[0].token_type != TokenType.CREATE:
        return definition
    return definition[next(t.end + 1 for t in tokens if t.token_type == TokenType.ALIAS) :]
