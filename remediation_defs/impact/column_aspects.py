"""Column lineage as DataHub's dbt source writes it: an entry for each downstream column.

Such entries cannot show a column that only filters or joins, so those get one more entry, which has
no downstream column.
"""

import re
from collections.abc import Iterable, Sequence

from remediation_defs.impact.column_lineage import Definition, KnownColumns, trace_definitions
from remediation_defs.impact.column_sources import QueryLineage, Source
from remediation_defs.impact.inferred import COLUMN_MARK, LINEAGE, TABLE_MARK
from remediation_defs.impact.table_aspects import AUDIT_STAMP, Described
from remediation_defs.model.relation import Relation
from remediation_defs.model.settings.catalog import CatalogSettings
from resources.catalog.port import Json
from resources.catalog.urns import DBT, field_urn, relation_urn
from resources.dbt.project import Project
from resources.engines.interface import Tables
from resources.engines.registry import engine_for


def add_column_lineage(
    described: Described,
    naming: CatalogSettings,
    projects: Sequence[Project],
    definitions: Sequence[Definition],
    tables: Tables,
) -> list[Definition]:
    """For projects that share an adapter. Returns the definitions that could not be bound."""
    adapter = projects[0].target.adapter
    nodes = [node for project in projects for node in project.nodes.values()]
    known: KnownColumns = {node.relation.folded: () for node in nodes if node.relation}
    for relation, columns in sorted(tables.items()):
        known[relation.folded] = tuple(column.name for column in columns)
    traced = trace_definitions(definitions, known)
    writer = _Writer(described, naming, adapter, known)
    for definition, lineage in traced:
        writer.add_query(definition, lineage)
    for relation in known:
        writer.add_copy(relation)
    return [definition for definition, lineage in traced if not lineage.bound]


class _Writer:
    def __init__(
        self, described: Described, naming: CatalogSettings, adapter: str, columns: KnownColumns
    ) -> None:
        self._described, self._adapter, self._columns = described, adapter, columns
        self._nodes = {key: relation_urn(DBT, key, naming) for key in columns}
        self._tables = {key: relation_urn(adapter, key, naming) for key in columns}
        self._spellings = {
            (key, engine_for(adapter).fold(name)): name for key in columns for name in columns[key]
        }

    def add_query(self, definition: Definition, lineage: QueryLineage) -> None:
        key = definition.relation.folded
        urn = (self._nodes if definition.node else self._tables)[key]
        if urn not in self._described:
            return
        declared = self._upstreams(urn)
        # A `source` or an ephemeral model is read as its dbt node, and all else as its table.
        read = {
            table: self._nodes[table] if self._nodes[table] in declared else self._tables[table]
            for table in lineage.tables
            | (set() if definition.node else self._named(definition, lineage))
        }
        kind = "TRANSFORMED" if definition.node else "VIEW"
        self._extend(
            urn,
            "upstreams",
            (
                {"dataset": upstream, "type": kind, "auditStamp": AUDIT_STAMP, **TABLE_MARK}
                for upstream in sorted(set(read.values()) - declared.keys())
            ),
        )

        def fields(sources: Iterable[Source]) -> list[str]:
            return sorted(self._field(read[table], table, name) for table, name in sources)

        entries = [
            _entry(fields(sources), [self._field(urn, key, name)])
            for name, sources in lineage.outputs.items()
            if sources
        ]
        # Last, because DataHub's graph index stops at an entry with no downstream column.
        if others := lineage.uses.difference(*lineage.outputs.values()):
            entries.append(_entry(fields(others), []))
        self._extend(urn, "fineGrainedLineages", entries)

    def add_copy(self, relation: Relation) -> None:
        """Between a dbt node and its own table, in the direction of their table edge."""
        node, table = self._nodes[relation], self._tables[relation]
        for upstream, urn in ((table, node), (node, table)):
            if self._upstreams(urn).get(upstream) == "COPY":
                names = self._columns[relation]
                entries = (_entry([field_urn(upstream, n)], [field_urn(urn, n)]) for n in names)
                self._extend(urn, "fineGrainedLineages", entries)

    def _named(self, view: Definition, lineage: QueryLineage) -> set[Relation]:
        """A view that does not parse is taken to read every table whose name it holds."""
        if lineage.bound or lineage.tables:
            return set()
        words = set(re.findall(r"[\w$]+", " ".join(view.queries).lower()))
        stored = (key for key in self._columns if self._tables[key] in self._described)
        return {key for key in stored if key.name in words} - {view.relation.folded}

    def _field(self, urn: str, relation: Relation, name: str) -> str:
        return field_urn(urn, self._spellings.get((relation, name), name))

    def _upstreams(self, urn: str) -> dict[str, str]:
        upstreams = self._described.get(urn, {}).get(LINEAGE, {}).get("upstreams", ())
        return {upstream["dataset"]: upstream["type"] for upstream in upstreams}

    def _extend(self, urn: str, member: str, entries: Iterable[Json]) -> None:
        if listed := list(entries):
            lineage = self._described[urn].setdefault(LINEAGE, {"upstreams": []})
            lineage.setdefault(member, []).extend(listed)


def _entry(upstreams: list[str], downstreams: list[str]) -> Json:
    return {
        "upstreamType": "FIELD_SET",
        "upstreams": upstreams,
        "downstreamType": "FIELD" if downstreams else "FIELD_SET",
        "downstreams": downstreams,
        "confidenceScore": 1.0,
        **COLUMN_MARK,
    }
