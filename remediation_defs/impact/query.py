"""`remediate impact`: from what a person typed to everything downstream of it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from remediation_defs.impact.bound_models import without_lineage
from remediation_defs.impact.code_graph import code_graph
from remediation_defs.impact.gaps import gap_notes, listed
from remediation_defs.impact.lineage import Lineage
from remediation_defs.impact.merged_lineage import Subject, disagreements, merge_lineage
from remediation_defs.impact.naming import datasets_named, known_urns, pasted_urn, typed_text
from remediation_defs.impact.walk import walk
from remediation_defs.model.errors import BadInput, did_you_mean
from remediation_defs.model.relation import Relation
from resources.catalog.choice import datahub_url
from resources.catalog.urns import simple_path, split_field
from resources.dbt.names import find_relation, split_name
from resources.dbt.project import Node, Project
from resources.services import Services

_COMMENTS = re.compile(r"--[^\n]*|/\*.*?\*/|\{#.*?#\}", re.DOTALL)


@dataclass(frozen=True)
class Answer:
    lineage: Lineage
    column: str
    notes: tuple[str, ...]


def ask(services: Services, target: str, column: str = "") -> Answer:
    """`target` is a URN, or a relation's name in the dbt projects or the catalog."""
    target, column = typed_text(target), typed_text(column)
    try:
        return _answer(services, pasted_urn(target), simple_path(_unquoted(column)))
    except BadInput as error:
        relation, _, last = target.rpartition(".")
        if error.code == "unknown_relation" and relation and last and not column:
            with suppress(BadInput):  # it may be RELATION.COLUMN, which is what `plan` takes
                answer = _answer(services, relation, _unquoted(last))
                if any(root.fields for root in answer.lineage.roots):
                    return answer
        raise


def _answer(services: Services, target: str, column: str) -> Answer:
    if target.lower().startswith("urn:"):
        parent, path = split_field(target)
        return _from_catalog(services, known_urns(services, parent), column or simple_path(path))
    projects = _projects(services)
    try:
        relation = find_relation(target, projects)
    except BadInput as error:
        if error.code != "unknown_relation":
            raise
        hint = error.next_step if error.next_step.startswith("Did you mean") else ""
        urns = datasets_named(services, ".".join(split_name(target)), hint)
        return _from_catalog(services, urns, column)
    return _from_projects(services, projects, relation, column)


def _projects(services: Services) -> tuple[Project, ...]:
    if not any(repository.dbt for repository in services.settings.repositories):
        return ()
    from resources.dbt.reader import open_projects

    return open_projects(services)


def _from_catalog(services: Services, urns: Sequence[str], column: str) -> Answer:
    roots = dict.fromkeys(urns, (column,) if column else ())
    lineage = walk(services.catalog, roots, services.settings.namespace)
    return Answer(lineage, column, (*_check_column(lineage, column), *gap_notes(lineage)))


def _from_projects(
    services: Services, projects: Sequence[Project], relation: Relation, column: str
) -> Answer:
    subject = Subject(relation=relation, columns=(column,) if column else ())
    code = code_graph([relation], projects)
    found = merge_lineage(services.catalog, services.settings, [subject], code, inferred=True)
    lineage = found.lineage
    notes = list(_check_column(lineage, column))
    if column:
        nodes = {id_: node for project in projects for id_, node in project.nodes.items()}
        reached = [nodes[a.unique_id] for a in lineage.consumers if a.unique_id in nodes]
        if not datahub_url(services.settings):
            reached = without_lineage(services.ledger, reached)
            if reached:
                names = listed(node.name for node in reached)
                notes.append(f"The last sync has no column lineage for today's code of: {names}.")
        lineage, named = _with_code_evidence(lineage, {n.unique_id: n for n in reached}, column)
        notes += [f"Their code names {column}: {listed(named)}."] if named else []
    return Answer(lineage, column, (*notes, *disagreements(found), *gap_notes(lineage)))


def _with_code_evidence(
    lineage: Lineage, nodes: dict[str, Node], column: str
) -> tuple[Lineage, list[str]]:
    """For these nodes, whose column lineage may be missing, go by the words in their code.

    A model that names the column and reads nothing but the root can only mean that one.
    """
    roots = {unique_id for root in lineage.roots for unique_id in root.unique_ids}
    consumers, named = [], []
    for asset in lineage.consumers:
        node = nodes.get(asset.unique_id)
        if node and _names(node.code, column):
            named.append(asset.name)
            if roots.issuperset(node.parents):
                asset = asset.model_copy(update={"reads_column": True})
        consumers.append(asset)
    return lineage.model_copy(update={"consumers": tuple(consumers)}), named


def _names(code: str, column: str) -> bool:
    """Whether the name occurs other than in a comment or as an alias."""
    pattern = rf"(\bas\s+[\"`]?)?(?<!\w){re.escape(column)}(?!\w)"
    mentions = re.finditer(pattern, _COMMENTS.sub(" ", code), re.IGNORECASE)
    return any(not mention[1] for mention in mentions)


def _check_column(lineage: Lineage, column: str) -> Iterator[str]:
    names = [field.name for root in lineage.roots for field in root.fields]
    wanted = column.lower()
    if not column or any(f"{name.lower()}.".startswith(f"{wanted}.") for name in names):
        return
    root = lineage.roots[0].name
    if not names:
        yield f"The catalog has no schema for {root}, so the column's name was not checked."
    elif any(consumer.reads_column for consumer in lineage.consumers):
        yield f"{root} has no column {column}, but lineage still refers to one."
    else:
        near = did_you_mean(column, names) or f"Its columns are {listed(names)}."
        raise BadInput("unknown_column", f"In the catalog, {root} has no column {column}.", near)


def _unquoted(name: str) -> str:
    if len(name) > 2 and name[0] == name[-1] and name[0] in '"`':
        return name[1:-1].replace('""', '"')
    return name
