"""The search, graph and timeseries indexes, which are filled from the change log."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support.datahub.gms.errors import Unsupported
from tests.support.datahub.gms.registry import annotated, is_timeseries, type_of

# Text is also indexed whole, as a keyword, and Lucene refuses a longer term
# [V2MappingsBuilder.java, SearchDocumentTransformer.java].
_LONGEST_TERM = 32_766
# All but EQUAL ignore case [ESUtils.java].
_CONDITIONS = {
    "EQUAL": lambda term, value: term == value,
    "IEQUAL": lambda term, value: term.lower() == value.strip().lower(),
    "CONTAIN": lambda term, value: value.strip().lower() in term.lower(),
    "START_WITH": lambda term, value: term.lower().startswith(value.strip().lower()),
    "END_WITH": lambda term, value: term.lower().endswith(value.strip().lower()),
}


class Edge(NamedTuple):
    source: str
    destination: str
    name: str


@dataclass(frozen=True)
class Criterion:
    field: str
    values: list[str]
    condition: str = "EQUAL"
    negated: bool = False


Filter = list[list[Criterion]]  # any of the lists, all of its criteria


@dataclass
class Indexes:
    """Inner values are replaced and never changed, so a shallow copy is a point in time."""

    documents: dict[str, dict[str, dict[str, list[str]]]] = field(default_factory=dict)
    graph: dict[tuple[str, str], set[Edge]] = field(default_factory=dict)
    events: dict[tuple, dict] = field(default_factory=dict)

    def copy(self) -> "Indexes":
        return Indexes(dict(self.documents), dict(self.graph), dict(self.events))

    def update(self, urn: str, aspect: str, value: dict) -> None:
        if is_timeseries(aspect):
            # The run's id is no part of an event's identity [TimeseriesAspectTransformer.java].
            parts = ("timestampMillis", "eventGranularity", "messageId", "partitionSpec")
            self.events[(urn, aspect, *(str(value.get(part)) for part in parts))] = value
            return
        self.graph[urn, aspect] = set(_edges(urn, aspect, value))
        terms: dict[str, list[str]] = {}
        for path, rule, found in annotated(aspect, value, "Searchable"):
            name = rule.get("fieldName") or path.replace("/*", "").rpartition("/")[2]
            text = str(found).lower() if isinstance(found, bool) else str(found)
            terms.setdefault(name, []).append(text)
        if all(len(term.encode()) <= _LONGEST_TERM for each in terms.values() for term in each):
            self.documents[urn] = {**self.documents.get(urn, {}), aspect: terms}

    def search(self, kinds, chosen: Filter, soft_deleted: bool = False) -> list[str]:
        """An entity that is only referenced has no document [UpdateIndicesService.java]."""
        return sorted(
            urn
            for urn in self.documents
            if type_of(urn) in kinds
            and (soft_deleted or "true" not in self._terms(urn, "removed"))
            and (not chosen or any(all(self._meets(urn, c) for c in each) for each in chosen))
        )

    def edges(self) -> set[Edge]:
        """Those of soft-deleted entities too: `graphStatusEnabled` is off [application.yaml]."""
        return set().union(*self.graph.values())

    def timeseries(self, urn: str, aspect: str) -> list[dict]:
        found = [value for key, value in self.events.items() if key[:2] == (urn, aspect)]
        return sorted(found, key=lambda value: -value["timestampMillis"])

    def _terms(self, urn: str, name: str) -> list[str]:
        if name == "urn":
            return [urn]
        return [term for terms in self.documents[urn].values() for term in terms.get(name, ())]

    def _meets(self, urn: str, criterion: Criterion) -> bool:
        terms = self._terms(urn, criterion.field.removesuffix(".keyword"))
        if criterion.condition == "EXISTS":
            return bool(terms) != criterion.negated
        if criterion.condition not in _CONDITIONS:
            raise Unsupported(f"Unsupported condition: {criterion.condition}")
        test = _CONDITIONS[criterion.condition]
        return any(test(t, value) for t in terms for value in criterion.values) != criterion.negated


def _edges(urn: str, aspect: str, value: dict) -> Iterator[Edge]:
    """[UpdateGraphIndicesService.java]"""
    for _, relationship, target in annotated(aspect, value, "Relationship"):
        yield Edge(urn, target, relationship["name"])
    for entry in value.get("fineGrainedLineages", ()):
        if "upstreams" not in entry or "downstreams" not in entry:
            break  # The server does not go on to the entries after it.
        for downstream in entry["downstreams"]:
            yield from (Edge(downstream, each, "DownstreamOf") for each in entry["upstreams"])
    for used in value["fields"] if aspect == "inputFields" else ():
        if "schemaField" in used:
            # [SchemaFieldUtils.java]
            path = used["schemaField"]["fieldPath"].translate({40: "%28", 41: "%29", 44: "%2C"})
            own = f"urn:li:schemaField:({urn},{path})"
            yield Edge(own, used["schemaFieldUrn"], "DownstreamOf")
