"""Views and functions that live in the warehouse and in no repository, so we can only hold them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from remediation_defs.consumers.dbt.graph import DbtResource, Graph
from remediation_defs.model.consumer import Consumer, Finding, Verdict
from remediation_defs.model.edit import apply_edits
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.reasons import MEANINGS, NEXT_STEPS, Reason
from remediation_defs.repair.search import repair_sql
from remediation_defs.sql.bind import bind
from remediation_defs.sql.names import STAR, word_pattern
from remediation_defs.sql.schemas import Schemas
from resources.engines.registry import engine_for
from resources.engines.stored_code import CALLED, is_function, query_of

_JOINS = re.compile(r"\bjoin\b|\bfrom\b[^;()]*,", re.IGNORECASE)
_DECLARATIONS = re.compile(
    r"\b(?:function|procedure|macro)\s+[^\s(]+\s*\(.*?\bas\b|\bdeclare\b.*?\bbegin\b",
    re.IGNORECASE | re.DOTALL,
)
_RUNS_A_STRING = re.compile(r"\bexecute\b(?!\s+(?:function|procedure)\b)", re.IGNORECASE)
_TAKES_ROWS = re.compile(
    r"\b(?:row_to_json|to_jsonb?|jsonb?_agg|hstore)\s*\(\s*\w+\s*\)", re.IGNORECASE
)
# A stored view has its stars spelled out, so a `t.*` that is left passes the row as one value.
_WHOLE_ROW = re.compile(r'[\w"]\.\*')
_DEFINES = re.compile(
    r"\bcreate\s+(?:or\s+replace\s+)?(macro|function|view)\s+(?!if\s)"
    r'(?:((?:\{\{.*?\}\}|[\w"])+)\.)*"?(\w+)',
    re.IGNORECASE,
)


def made_by_hooks(stored: Collection[Relation], graph: Graph) -> set[Relation]:
    """Those that a hook makes anew on each run, so that it is the hook that gets repaired.

    A view counts only if nothing else in dbt reads it, since no edge leads from hook to reader.
    """
    keys = [key for key in map(graph.key, stored) if not graph.builder(key)]
    makers = defaultdict[Relation, set[DbtResource]](set)
    for key in filter(is_function, keys):
        # A materialization that we do not know may make a function, as a hook may.
        model = graph.builder(replace(key, name=key.name.removesuffix(CALLED)))
        if model and model.may_store_history and not model.stateful:
            makers[key].add(model)
    for resource in graph.resources.values() if keys else ():
        runs = resource.kind == "operation" or resource.built
        texts = resource.project.code.texts(resource.node) if runs else ()
        for kind, schema, name in _DEFINES.findall("\n".join(texts).lower()):
            for key in keys:
                fits = "{" in schema or schema.strip('"') in ("", key.schema.lower())
                if fits and key.name.lower() == (name if kind == "view" else name + CALLED):
                    makers[key].add(resource)
    return {
        key
        for key, resources in makers.items()
        if is_function(key) or _naming(key, graph) <= resources
    }


def views_over(
    stored: Mapping[Relation, str], graph: Graph, roots: Collection[Relation]
) -> dict[Relation, str]:
    """Those that may read these relations or a model downstream, each after those it reads."""
    keyed = sorted((graph.key(relation), sql) for relation, sql in stored.items())
    views = {key: sql for key, sql in keyed if not graph.creator(key) and key not in roots}
    found = dict[Relation, str]()
    while views.keys() - found.keys():
        resources = (graph.resources[key] for key in graph.downstream([*roots, *found]))
        reached = {*roots, *found, *(m.relation for m in resources if m.relation)}
        named = word_pattern(map(_word, reached))
        new = [key for key in views if key not in found and named.search(views[key])]
        if not new:
            break
        found |= {key: query_of(key, views[key], graph.dialect) for key in new}
    return found


def broken_views(
    views: Mapping[Relation, str], schemas: Schemas, *, lossy: bool
) -> dict[Relation, str]:
    """Those that the change breaks or alters, and how."""
    for_views = schemas
    if engine_for(schemas.dialect).rules.views_follow_renames:
        kept = {key: replace(s, renamed={}, moved_to="") for key, s in schemas.diffs.items()}
        for_views = replace(schemas, diffs=kept)
    broken: dict[Relation, str] = {}
    while True:
        known = len(broken)
        for key in [key for key in views if key not in broken]:
            path = (key.schema, *schemas.search_path)
            own = replace(for_views, database=key.database, search_path=path)
            problem = _calls_held(views[key], broken) or (
                _function_problem(views[key], schemas, broken)
                if is_function(key)
                else _view_problem(views[key], own, broken, lossy)
                or _whole_row_problem(views[key], schemas)
                or _string_problem(views[key], schemas)
            )
            broken |= {key: problem} if problem else {}
        if known == len(broken):
            return broken


def view_findings(
    views: Mapping[Relation, str],
    broken: Mapping[Relation, str],
    roots: Mapping[Relation, TableDiff],
) -> Iterator[Finding]:
    """For those that are broken, and for the others that name a changed table and column."""
    names = [
        (word_pattern([key.name]), word_pattern([*diff.outputs, *diff.retyped]))
        for key, diff in roots.items()
    ]
    for key in {**broken, **views}:
        if key in broken or any(t.search(views[key]) and c.search(views[key]) for t, c in names):
            kind = "function" if is_function(key) else "view"
            consumer = Consumer(id=f"{kind}:{key}", name=f"{key.schema}.{key.name}", kind=kind)
            yield warehouse_finding(consumer, broken.get(key, ""))


def warehouse_finding(consumer: Consumer, problem: str) -> Finding:
    if not problem:
        reason = Reason.FOLLOWS_CHANGE
        return Finding(
            consumer=consumer, verdict=Verdict.UNAFFECTED, reason=reason, detail=MEANINGS[reason]
        )
    return Finding(
        consumer=consumer,
        verdict=Verdict.HELD,
        reason=Reason.WAREHOUSE_VIEW,
        detail=problem,
        next_step=NEXT_STEPS[Reason.WAREHOUSE_VIEW],
    )


def _word(key: Relation) -> str:
    return key.name.removesuffix(CALLED)


def _naming(key: Relation, graph: Graph) -> set[DbtResource]:
    """Its readers, but for those that only may read any table of its schema."""
    named = word_pattern([key.name])
    return {
        resource
        for resource in graph.readers.get(key, ())
        if key in graph.owners or any(map(named.search, resource.project.code.texts(resource.node)))
    }


def _calls_held(query: str, broken: Collection[Relation]) -> str:
    for key in sorted(filter(is_function, broken)):
        if re.search(rf'(?<![\w$]){re.escape(_word(key))}"?\s*\(', query, re.IGNORECASE):
            return f"It calls {key.name}, which is held."
    return ""


def _function_problem(body: str, schemas: Schemas, broken: Collection[Relation]) -> str:
    """By its words alone, since it may be in any language and build its SQL from strings."""
    if held := word_pattern(map(_word, broken)).search(body):
        return f"It reads the view {held[0]}, which is held."
    for key, diff in sorted(schemas.diffs.items()):
        # A new name may take the place of another table's column, or of an argument or variable.
        declared = " ".join(_DECLARATIONS.findall(body))
        new_names = diff.renamed.values()
        taken = [n for n in new_names if _JOINS.search(body) or word_pattern([n]).search(declared)]
        names = word_pattern([*diff.outputs, *taken, *diff.retyped])
        if not (diff and word_pattern([key.name]).search(body)):
            continue
        if diff.moved_to or names.search(body) or STAR.search(body):
            return f"It names {key.name}, and may depend on what changes in it."
        if _RUNS_A_STRING.search(body) or _TAKES_ROWS.search(body):
            return f"It names {key.name}, and which columns it uses is only known when it runs."
    return ""


def _string_problem(query: str, schemas: Schemas) -> str:
    """The engine does not update SQL that a view holds as text, as for `query_to_xml`."""
    texts = re.findall(r"(?i)'([^']*\bfrom\b[^']*)'", query)
    return next(filter(None, (_function_problem(text, schemas, ()) for text in texts)), "")


def _whole_row_problem(query: str, schemas: Schemas) -> str:
    """The engine carries a rename into a view, but not into the keys of `to_jsonb(t)`."""
    if not (schemas.rules.views_follow_renames and _WHOLE_ROW.search(query)):
        return ""
    reads = sorted({read.key for read in bind(query, schemas).reads})
    changing = [key.name for key in reads if key in schemas.diffs and schemas.diffs[key].outputs]
    return f"It uses whole rows of {changing[0]}, whose column names change." if changing else ""


def _view_problem(query: str, schemas: Schemas, broken: Collection[Relation], lossy: bool) -> str:
    repair = repair_sql(query, schemas)
    if held := sorted(repair.reads & set(broken)):
        return f"It reads the view {held[0].name}, which is held."
    if not any(map(schemas.diffs.get, repair.reads)):
        return ""
    ahead = bind(query, schemas).unbound & {schemas.fold(name) for name in schemas.new_names}
    if ahead and not bind(query, schemas, after=True).unbound:
        return ""  # it has been redefined already
    if repair.rewrites:
        suggestion = " ".join(apply_edits(query, repair.rewrites).split())
        return f"It depends on a name that changes. This query, unverified, would not: {suggestion}"
    if repair.rewrites is None or (repair.retyped and lossy):
        return "It depends on a column that changes."
    return ""
