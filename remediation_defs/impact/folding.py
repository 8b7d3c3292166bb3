"""From the URNs of a cone to assets: siblings become one, and column edges join them up."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from remediation_defs.impact.downstream import Downstream
from remediation_defs.impact.facts import Facts
from remediation_defs.impact.lineage import Asset, Field
from remediation_defs.impact.sameness import groups
from resources.catalog.urns import DBT_DATASETS, entity_type, field_urn


@dataclass(eq=False)
class Group:
    """The URNs of one asset."""

    aliases: list[str]  # all of them, soft-deleted or not
    facts: list[Facts]  # of those that speak for it, the most telling first
    id: str = ""
    links: set[tuple[str, str]] = field(default_factory=set)
    # An upstream asset's ID, its column, and our own that it feeds (none for a mere use).
    edges: set[tuple[str, str, str]] = field(default_factory=set)
    traced: set[str] = field(default_factory=set)
    reads_column: bool = False
    _spelled: dict[str, str] = field(default_factory=dict)

    @property
    def unique_ids(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(facts.unique_id for facts in self.facts if facts.unique_id))

    @property
    def fields(self) -> tuple[Field, ...]:
        """One for each column, with the labels that any sibling gives it."""
        merged: dict[str, Field] = {}
        for facts in self.facts:
            for own in facts.fields:
                name = self.column(own.name)
                first = merged.setdefault(name, own)
                if own.labels and first is not own:
                    labels = tuple(sorted({*first.labels, *own.labels}))
                    merged[name] = first.model_copy(update={"labels": labels})
        return tuple(merged.values())

    def column(self, name: str) -> str:
        """The asset's own spelling of a column: an exact match first, then one in any case."""
        if not self._spelled:
            schemas = [[own.name for own in facts.fields] for facts in self.facts if facts.fields]
            for known in (column for schema in schemas for column in schema):
                self._spelled.setdefault(known.lower(), known)
            self._spelled.update((known, known) for schema in schemas[:1] for known in schema)
        return self._spelled.get(name) or self._spelled.setdefault(name.lower(), name)

    def traced_urns(self) -> set[str]:
        """The schemaField URNs by which others may refer to its traced columns."""
        fields = (own for facts in self.facts for own in facts.fields)
        paths = {own.path for own in fields if self.column(own.name) in self.traced}
        paths |= {spelling for name in self.traced for spelling in (name, name.lower())}
        return {field_urn(urn, path) for urn in self.aliases for path in paths}

    def asset(self, hops: int, upstreams: Iterable[str]) -> Asset:
        kind, name = describe_dbt_id(self.unique_ids[0]) if self.unique_ids else ("", "")
        return Asset(
            id=self.id,
            name=name or self.facts[0].name,
            kind=kind or entity_type(self.facts[0].urn),
            urns=tuple(facts.urn for facts in self.facts),
            deleted=tuple(sorted({*self.aliases} - {facts.urn for facts in self.facts})),
            unique_ids=self.unique_ids,
            hops=hops,
            upstreams=tuple(sorted(upstreams)),
            links=tuple(sorted(self.links)),
            columns=tuple(sorted(self.traced)),
            reads_column=self.reads_column,
            fields=self.fields,
            owners=tuple(sorted({owner for facts in self.facts for owner in facts.owners})),
            labels=tuple(sorted({label for facts in self.facts for label in facts.labels})),
            description=next(filter(None, (facts.description for facts in self.facts)), ""),
            stored=any(facts.stored for facts in self.facts),
            production=any(facts.production for facts in self.facts),
        )


def describe_dbt_id(unique_id: str) -> tuple[str, str]:
    """The resource type and node name in `model.shop.orders.v2` or `source.shop.raw.orders`."""
    kind, *parts = unique_id.split(".")
    if len(parts) < 2:
        return "", ""
    if kind == "source":
        return kind, ".".join(parts[2:]) or parts[-1]
    return kind, parts[1]


def fold(cone: Downstream) -> dict[str, Group]:
    """Each member's group, by URN."""
    folded = []
    for aliases in groups(cone.members, cone.same):
        members = sorted((cone.facts[urn] for urn in aliases), key=_precedence)
        folded.append(Group(aliases, [facts for facts in members if not facts.removed] or members))
    claims = Counter(group.unique_ids[:1] for group in folded)
    for group in folded:
        sole = group.unique_ids and claims[group.unique_ids[:1]] == 1
        group.id = group.unique_ids[0] if sole else group.facts[0].urn
    group_of = {urn: group for group in folded for urn in group.aliases}
    for up, down in cone.links:
        if down in group_of and not cone.facts[down].removed:
            group_of[down].links.add((up, down))
    _add_column_edges(folded, group_of)
    return group_of


def trace(group_of: Mapping[str, Group], columns: Mapping[str, Collection[str]]) -> None:
    """Mark what derives from these columns, given by URN. A struct's members go with it."""
    readers: dict[tuple[str, str], list[tuple[str, Group, str]]] = {}
    for group in set(group_of.values()):
        for upstream, source, own in group.edges:
            readers.setdefault((upstream, _outermost(source)), []).append((source, group, own))
    queue = [
        (group_of[urn], group_of[urn].column(name))
        for urn, names in columns.items()
        for name in names
    ]
    while queue:
        group, column = queue.pop()
        if not column or column in group.traced:
            continue
        group.traced.add(column)
        for source, reader, own in readers.get((group.id, _outermost(column)), ()):
            if source == column or _within(source, column) or _within(column, source):
                reader.reads_column = True
                queue.append((reader, own))


def _outermost(path: str) -> str:
    return path.partition(".")[0].lower()


def _within(member: str, struct: str) -> bool:
    return member.lower().startswith(f"{struct.lower()}.")


def _add_column_edges(folded: Iterable[Group], group_of: Mapping[str, Group]) -> None:
    any_case = {urn.lower(): group for urn, group in sorted(group_of.items())}
    for group in folded:
        for use in (use for facts in group.facts for use in facts.uses):
            source = group_of.get(use.source) or any_case.get(use.source.lower())
            reader = group_of.get(use.reader) or any_case.get(use.reader.lower())
            if source and reader and source is not reader:
                own = reader.column(use.column) if use.column else ""
                reader.edges.add((source.id, source.column(use.source_column), own))


def _precedence(facts: Facts) -> tuple[bool, bool, bool, bool, str]:
    on_dbt = facts.urn.startswith(DBT_DATASETS)
    is_source = facts.unique_id.startswith("source.")
    return not facts.unique_id, is_source, not on_dbt, not facts.stored, facts.urn
