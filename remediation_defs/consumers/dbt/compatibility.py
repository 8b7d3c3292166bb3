"""The last resort: a new model that shows a changed table as it is today.

It serves code that cannot be edited with proof: Python models, snapshots written in YAML, tests
that take one column name for two tables, and macros that make column names into SQL or data.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import yaml

from remediation_defs.consumers.dbt.check_candidate import Judge
from remediation_defs.consumers.dbt.code import arguments_of
from remediation_defs.consumers.dbt.graph import Graph, Unit
from remediation_defs.consumers.dbt.jinja import body_start
from remediation_defs.consumers.dbt.mentions import call_to
from remediation_defs.consumers.dbt.properties.entries import find_entry
from remediation_defs.consumers.dbt.properties.scalars import Span, rewrite
from remediation_defs.consumers.dbt.template import CODE, Cut, Key, Template
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import Shift
from remediation_defs.repair.edits import Edit, ReadFile
from remediation_defs.sql.binding import Binding
from remediation_defs.sql.rewrite import restoring_items
from resources.dbt.project import Node, Rendering

SUFFIX = "__compat"
_RELABEL = """replace("'" ~ ref('{}') ~ "'", "'" ~ {} ~ "'")"""
_Splicer = Callable[[Sequence[Span]], Iterable[Edit] | None]


def through_compatibility_model(
    graph: Graph, template: Template, shifts: Mapping[Relation, Shift], today: Binding | None
) -> tuple[Edit, ...] | None:
    """None unless each read of a changed table is a plain `ref()` or `source()` of its own."""
    member, read = template.member, template.read
    unit, node = member.unit, member.node
    _, *others = texts = unit.code.texts(node)
    others.append(str(arguments_of(node).get("model", "")))
    elsewhere = {n.relation for text in others for _, n in unit.calls(text) if n.relation}
    if member.installed or any(shift.dropped for shift in shifts.values()):
        return None
    if shifts.keys() & {*graph.mentions("\n".join(texts)), *map(graph.key, elsewhere)}:
        return None
    edits, targets = set[Edit](), dict[Relation, Node]()
    for text, splice in _texts(template):
        spans = []
        for call, target in unit.calls(text):
            if target.relation and (key := graph.key(target.relation)) in shifts:
                targets[key] = target
                name, quote = _name(unit, target), '"' if '"' in call[0] else "'"
                spans.append(Span(*call.span(), f"{call[1] or ''}ref({quote}{name}{quote})"))
                edits.add(_model(read, name, target, shifts[key], graph.dialect))
        spliced = splice(spans) if spans else ()
        if spliced is None:
            return None
        edits.update(spliced)
    if targets.keys() != shifts.keys():
        return None
    if today and member.built:
        edits.update(_labels_kept(template, today, targets), _hints(template, targets.values()))
    return tuple(sorted(edits))


def by_redirecting(judge: Judge, shifts: Mapping[Relation, Shift]) -> tuple[Edit, ...] | None:
    """Swap the name in the rendered SQL, where a shared macro or a loop makes the call.

    That is right only if the change leaves the rendering as it is, and every read has that name.
    """
    bench, trace, template = judge.bench, judge.trace, judge.trace.template
    member = template.member
    if (
        member.installed
        or not member.built
        or any(s.dropped or s.moved_to for s in shifts.values())
    ):
        return None
    judge.after()
    now = bench.render(member, [template.rendering({}, shown.view) for shown in trace.shown])
    bindings = [shown.binding for shown in trace.shown]
    same = [each.sql for each in now] == [each.text for each in bindings]
    if not same or any(each.form is None for each in bindings) or trace.unrendered(tables=True):
        return None
    edits, filters = set[Edit](), []
    for key, shift in sorted(shifts.items()):
        written = [b.text[slice(*r.span)] for b in bindings for r in b.reads if r.key == key]
        if not written:
            continue
        owners = (
            owner.node for owner in bench.graph.owners.get(key, ()) if owner.unit is member.unit
        )
        target = next((n for n in owners if {_printed(judge, n)} == set(written)), None)
        if not target or sum(b.text.count(written[0]) for b in bindings) != len(written):
            return None
        name = _name(member.unit, target)
        edits.add(_model(template.read, name, target, shift, bench.graph.dialect))
        filters.append(f"replace({call_to(target)} | string, ref('{name}') | string)")
    wrapped = filters and _filtered(template, filters, "It reads the table's earlier columns.")
    return tuple(sorted(edits.union(wrapped))) if wrapped else None


def added_models(unit: Unit, patched: Mapping[str, Node]) -> Iterator[str]:
    for unique_id in patched.keys() - unit.project.nodes.keys():
        if unique_id.startswith("model."):
            yield unique_id


def _texts(template: Template) -> Iterator[tuple[str, _Splicer]]:
    """The texts in which the node names what it reads, each with the way to edit it."""
    member, read = template.member, template.read
    node = member.node
    if member.generic:
        for key, text in template.pieces.items():
            if key[0] == "argument":
                yield text, partial(_in_piece, template, key)
    elif node.path.endswith((".sql", ".py")):
        yield read(node.path) or "", lambda spans: [Edit(node.path, *s) for s in spans]
    elif (entry := find_entry(member.unit.project, read, node)) and (
        item := entry.main.get("relation")
    ):
        yield item.text, partial(rewrite, item)


def _in_piece(template: Template, key: Key, spans: Sequence[Span]) -> list[Edit] | None:
    return template.file_edits([Cut(key, *span) for span in spans])


def _hints(template: Template, targets: Iterable[Node]) -> list[Edit]:
    """dbt forgives a `source()` in a branch that parsing does not take, but not a `ref()`."""
    member, start = template.member, body_start(template.pieces[CODE])
    names = [_name(member.unit, n) for n in targets if n.unique_id not in member.node.parents]
    text = "".join(f"-- depends_on: {{{{ ref('{name}') }}}}\n" for name in sorted(names))
    return (template.file_edits([Cut(CODE, start, start, text)]) if text else None) or []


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
        _RELABEL.format(_name(template.member.unit, node), call_to(node))
        for _, node in sorted(labelled.items())
    ]
    why = "Rows keep the table's own name as their label."
    return _filtered(template, filters, why) if filters else []


def _filtered(template: Template, filters: Sequence[str], why: str) -> list[Edit]:
    code = template.pieces[CODE]
    start, end = body_start(code), len(code.rstrip())
    opening = f"{{# {why} #}}\n{{% filter {' | '.join(filters)} %}}\n"
    cuts = [Cut(CODE, start, start, opening), Cut(CODE, end, end, "\n{% endfilter %}")]
    return template.file_edits(cuts) or []


def _printed(judge: Judge, target: Node) -> str:
    member = judge.trace.template.member
    rendering = Rendering(member.node.unique_id, code=f"{{{{ {call_to(target)} }}}}")
    return judge.bench.render(member, [rendering])[0].sql


def _name(unit: Unit, target: Node) -> str:
    version = target.details.get("version")
    parts = (target.details.get("source_name"), target.name, version and f"v{version}")
    name = "_".join(filter(None, parts))
    while f"model.{unit.project.name}.{name}{SUFFIX}" in unit.project.nodes:
        name += "_new"
    return name + SUFFIX


def _model(read: ReadFile, name: str, target: Node, shift: Shift, dialect: str) -> Edit:
    settings = yaml.safe_load(read("dbt_project.yml") or "") or {}
    folder = str((settings.get("model-paths") or ["models"])[0]).strip("/").removeprefix("./")
    items = ",\n".join(f"    {item}" for item in restoring_items(shift, dialect, cast=True))
    text = (
        "{{ config(materialized='view') }}\n\n"
        f"-- {target.name} with its earlier columns, for readers that still expect them.\n"
        f"select\n{items}\nfrom {{{{ {call_to(target)} }}}}\n"
    )
    return Edit(f"{folder}/{name}.sql", 0, 0, text)
