"""The last resort: a new model that shows a changed table as it is today.

It serves code that cannot be edited with proof: Python models, snapshots written in YAML, tests
that take one column name for two tables, and macros that make column names into SQL or data.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from remediation_defs.consumers.dbt.check_candidate import CandidateCheck
from remediation_defs.consumers.dbt.code import ReadFile, arguments_of
from remediation_defs.consumers.dbt.graph import DbtProject, Graph
from remediation_defs.consumers.dbt.jinja import body_start, is_config, scan
from remediation_defs.consumers.dbt.mentions import call_to
from remediation_defs.consumers.dbt.other_targets import SETTING_FROM_OUTSIDE
from remediation_defs.consumers.dbt.properties.entries import find_entry, first_folder
from remediation_defs.consumers.dbt.properties.scalars import rewrite
from remediation_defs.consumers.dbt.template import CODE, Key, Template
from remediation_defs.model.edit import Edit
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.sql.binding import Binding
from remediation_defs.sql.rewrite import restoring_items
from resources.dbt.project import Node, Rendering
from resources.engines.clone import Clone
from resources.engines.ddl.casts import has_own_conversion

SUFFIX = "__compat"
_RELABEL = """replace("'" ~ ref('{}') ~ "'", "'" ~ {} ~ "'")"""
_COMPUTED_SETTING = re.compile(r"""\b(?:enabled|event_time)\s*=(?!\s*["']?\w+["']?\s*[,)])""")
_Splicer = Callable[[Sequence[Edit]], Iterable[Edit] | None]


def through_compatibility_model(
    graph: Graph, template: Template, diffs: Mapping[Relation, TableDiff], today: Binding | None
) -> tuple[Edit, ...] | None:
    """None unless each read of a changed table is a plain `ref()` or `source()` of its own."""
    resource, read = template.resource, template.read
    project, node = resource.project, resource.node
    _, *others = texts = project.code.texts(node)
    others.append(str(arguments_of(node).get("model", "")))
    elsewhere = {n.relation for text in others for _, n in project.calls(text) if n.relation}
    if resource.installed or any(_is_lost(diff, graph.dialect) for diff in diffs.values()):
        return None
    if diffs.keys() & {*graph.mentions("\n".join(texts)), *map(graph.key, elsewhere)}:
        return None
    edits, targets = set[Edit](), dict[Relation, Node]()
    for text, splice in _texts(template):
        spans = []
        for call, target in project.calls(text):
            if target.relation and (key := graph.key(target.relation)) in diffs:
                if _differs_by_target(target):
                    return None
                targets[key] = target
                name, quote = _name(project, target), '"' if '"' in call[0] else "'"
                spans.append(
                    Edit.in_text(*call.span(), f"{call[1] or ''}ref({quote}{name}{quote})")
                )
                edits.add(_model(read, name, target, diffs[key], graph.dialect))
        spliced = splice(spans) if spans else ()
        if spliced is None:
            return None
        edits.update(spliced)
    if targets.keys() != diffs.keys():
        return None
    if today and resource.built:
        edits.update(_labels_kept(template, today, targets), _hints(template, targets.values()))
    return tuple(sorted(edits))


def by_redirecting(
    graph: Graph, check: CandidateCheck, after: Clone, diffs: Mapping[Relation, TableDiff]
) -> tuple[Edit, ...] | None:
    """Swap the name in the rendered SQL, where a shared macro or a loop makes the call.

    That is right only if the change leaves the rendering as it is, and every read has that name.
    """
    trace, template = check.trace, check.trace.template
    resource = template.resource
    if (
        resource.installed
        or not resource.built
        or any(_is_lost(diff, graph.dialect) or diff.moved_to for diff in diffs.values())
    ):
        return None
    now = check.render_all(
        after, [template.rendering({}, rendered.variant) for rendered in trace.variants]
    )
    bindings = [rendered.binding for rendered in trace.variants]
    same = [each.sql for each in now] == [each.text for each in bindings]
    if not same or any(each.form is None for each in bindings) or trace.unrendered(tables=True):
        return None
    edits, filters = set[Edit](), []
    for key, diff in sorted(diffs.items()):
        written = [b.text[slice(*r.span)] for b in bindings for r in b.reads if r.key == key]
        if not written:
            continue
        owners = (
            owner.node for owner in graph.owners.get(key, ()) if owner.project is resource.project
        )
        target = next((n for n in owners if {_printed(check, after, n)} == set(written)), None)
        if not target or _differs_by_target(target):
            return None
        if sum(b.text.count(written[0]) for b in bindings) != len(written):
            return None
        name = _name(resource.project, target)
        edits.add(_model(template.read, name, target, diff, graph.dialect))
        filters.append(f"replace({call_to(target)} | string, ref('{name}') | string)")
    wrapped = filters and _filtered(template, filters, "It reads the table's earlier columns.")
    return tuple(sorted(edits.union(wrapped))) if wrapped else None


def compatibility_model(
    template: Template, target: Node, diff: TableDiff, dialect: str
) -> tuple[str, Edit] | None:
    """The name and the file of a model that can stand in for `target`."""
    if _is_lost(diff, dialect) or _differs_by_target(target):
        return None
    name = _name(template.resource.project, target)
    return name, _model(template.read, name, target, diff, dialect)


def _is_lost(diff: TableDiff, dialect: str) -> bool:
    """Whether no query is known to give today's values back. A cast does not undo a conversion."""
    converted = (name for name in diff.using if has_own_conversion(diff, name, dialect))
    return bool(diff.lost or diff.unproved or set(converted).difference(diff.restored))


def _texts(template: Template) -> Iterator[tuple[str, _Splicer]]:
    """The texts in which the node names what it reads, each with the way to edit it."""
    resource, read = template.resource, template.read
    node = resource.node
    if resource.generic:
        for key, text in template.pieces.items():
            if key[0] == "argument":
                yield text, partial(_in_piece, template, key)
    elif node.path.endswith((".sql", ".py")):
        yield (
            read(node.path) or "",
            lambda spans: [Edit(node.path, s.start, s.end, s.text) for s in spans],
        )
    elif (repair := find_entry(resource.project.parsed, read, node)) and (
        item := repair.main.get("relation")
    ):
        yield item.text, partial(rewrite, item)


def _in_piece(template: Template, key: Key, spans: Sequence[Edit]) -> list[Edit] | None:
    return template.file_edits([Edit(key, span.start, span.end, span.text) for span in spans])


def _hints(template: Template, targets: Iterable[Node]) -> list[Edit]:
    """dbt forgives a `source()` in a branch that parsing does not take, but not a `ref()`."""
    resource, start = template.resource, body_start(template.pieces[CODE])
    names = [
        _name(resource.project, n) for n in targets if n.unique_id not in resource.node.parents
    ]
    text = "".join(f"-- depends_on: {{{{ ref('{name}') }}}}\n" for name in sorted(names))
    return (template.file_edits([Edit(CODE, start, start, text)]) if text else None) or []


def _labels_kept(
    template: Template, today: Binding, targets: Mapping[Relation, Node]
) -> list[Edit]:
    """`union_relations` stores each table's name in a column, which must go on saying that name."""
    labelled = {
        read.key: targets[read.key]
        for read in today.reads
        if read.key in targets and f"'{today.text[slice(*read.span)]}'" in today.text
    }
    filters = [
        _RELABEL.format(_name(template.resource.project, node), call_to(node))
        for _, node in sorted(labelled.items())
    ]
    why = "Rows keep the table's own name as their label."
    return _filtered(template, filters, why) if filters else []


def _filtered(template: Template, filters: Sequence[str], why: str) -> list[Edit]:
    code = template.pieces[CODE]
    start, end = body_start(code), len(code.rstrip())
    opening = f"{{# {why} #}}\n{{% filter {' | '.join(filters)} %}}\n"
    cuts = [Edit(CODE, start, start, opening), Edit(CODE, end, end, "\n{% endfilter %}")]
    return template.file_edits(cuts) or []


def _printed(check: CandidateCheck, clone: Clone, target: Node) -> str:
    resource = check.trace.template.resource
    rendering = Rendering(resource.node.unique_id, code=f"{{{{ {call_to(target)} }}}}")
    return check.render_all(clone, [rendering])[0].sql


def _name(project: DbtProject, target: Node) -> str:
    version = target.details.get("version")
    parts = (target.details.get("source_name"), target.name, version and f"v{version}")
    name = "_".join(filter(None, parts))
    while f"model.{project.parsed.name}.{name}{SUFFIX}" in project.parsed.nodes:
        name += "_new"
    return name + SUFFIX


def _differs_by_target(target: Node) -> bool:
    """Whether what readers take from its config may be otherwise under another target."""
    parts = (part for part in scan(target.code) if is_config(target.code, part))
    calls = " ".join(target.code[part.start : part.end] for part in parts)
    computed = SETTING_FROM_OUTSIDE.search(target.code) and _COMPUTED_SETTING.search(calls)
    return bool(computed or target.templated.keys() & {"enabled", "event_time"})


def _config(target: Node, diff: TableDiff, project_file: str) -> str:
    """dbt filters a microbatch model's reads, and sampled ones, by the `event_time` of each."""
    settings: dict[str, object] = {"materialized": "view"}
    if column := target.config.get("event_time"):
        today = {new.lower(): old for old, new in diff.renamed.items()}
        settings["event_time"] = (
            column if diff.column(column) else today.get(column.lower(), column)
        )
    elif "event_time" in project_file:
        settings["event_time"] = None  # or it would take that of the project's other models
    return ", ".join(f"{name}={value!r}" for name, value in settings.items())


def _model(read: ReadFile, name: str, target: Node, diff: TableDiff, dialect: str) -> Edit:
    project_file = read("dbt_project.yml") or ""
    folder = first_folder(read, "model-paths", "models")
    items = ",\n".join(f"    {item}" for item in restoring_items(diff, dialect, cast=True))
    text = (
        f"{{{{ config({_config(target, diff, project_file)}) }}}}\n\n"
        f"-- {target.name} with its earlier columns, for readers that still expect them.\n"
        f"select\n{items}\nfrom {{{{ {call_to(target)} }}}}\n"
    )
    return Edit(f"{folder}/{name}.sql", 0, 0, text)
