"""From what a person typed to the relation that they meant."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from remediation_defs.model.errors import BadInput, did_you_mean
from remediation_defs.model.relation import Relation, quote
from resources.dbt.project import Node, Project
from resources.engines.registry import engine_for

_PART = re.compile(
    r"""\s*(?:"((?:[^"]|"")*)"|`([^`]*)`|'([^']*)'|\[([^\]]*)\]|([^.]*?))\s*(\.|$)"""
)

_Name = tuple[str, ...]


def find_relation(
    text: str, projects: Iterable[Project], also: Collection[Relation] = ()
) -> Relation:
    """The one relation that a name means, among the projects' and these others."""
    names = _index(projects, also)
    parts = split_name(text)
    wanted = tuple(part.lower() for part in parts)
    matches = names.get(wanted, {})
    if not matches:
        near = did_you_mean(".".join(wanted), (".".join(name) for name in names))
        raise BadInput(
            "unknown_relation",
            f"No source, seed, model or table is named {text.strip() or '(nothing)'}.",
            near or "Give it as schema.table, database.schema.table or its dbt name.",
        )
    found = [relation for relation, rank in matches.items() if rank == min(matches.values())]
    exact = [r for r in found if (r.database, r.schema, r.name)[-len(parts) :] == parts]
    if len(found) == 1 or (len(exact) == 1 and len({r.folded for r in found}) == 1):
        return (exact or found)[0]
    raise BadInput(
        "ambiguous_relation",
        f"{text.strip()} could be {' or '.join(_spelled(r) for r in sorted(found))}.",
        "Give one of these in full.",
    )


def split_name(text: str) -> _Name:
    """The parts of a dotted name, unquoted: `raw."a.b"` has two."""
    parts = []
    for match in _PART.finditer(text):
        quoted, *others, dot = match.groups()
        parts.append(quoted.replace('""', '"') if quoted else "".join(filter(None, others)))
        if not dot:
            break
    return tuple(parts)


def _index(
    projects: Iterable[Project], also: Collection[Relation]
) -> dict[_Name, dict[Relation, int]]:
    """Each name's relations, ranked: a bare name prefers dbt's to any other table."""
    names: dict[_Name, dict[Relation, int]] = defaultdict(dict)
    spellings: dict[Relation, Relation] = {}
    exact: set[Relation] = set()
    for project in projects:
        for node in project.nodes.values():
            if (relation := node.relation) is None:
                continue
            if engine_for(project.target.adapter).rules.ignores_quoted_case:
                relation = spellings.setdefault(relation.folded, relation)
            exact.add(relation)
            for name in (*_dbt_names(node), *_sql_names(relation)):
                names[tuple(part.lower() for part in name)][relation] = 0
    for relation in also:
        if relation not in exact and relation.folded not in spellings:
            for name in _sql_names(relation.folded):
                names[name][relation] = int(len(name) == 1)
    return names


def _sql_names(relation: Relation) -> Iterator[_Name]:
    parts = (relation.database, relation.schema, relation.name)
    return (parts[start:] for start in range(3))


def _dbt_names(node: Node) -> Iterator[_Name]:
    yield tuple(node.unique_id.split("."))
    version = node.details.get("version")
    if version is not None:
        yield (node.name, f"v{version}")
        yield (f"{node.name}_v{version}",)
    if version is None or str(version) == str(node.details.get("latest_version")):
        yield (node.name,)
    if node.resource_type == "source":
        yield (node.details["source_name"], node.name)
        yield (f"source:{node.details['source_name']}", node.name)


def _spelled(relation: Relation) -> str:
    parts = (relation.database, relation.schema, relation.name)
    return ".".join(quote(part) if "." in part else part for part in parts)
