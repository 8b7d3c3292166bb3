"""Gives each asset its action, evidence, confidence and blocker."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from remediation_defs.impact import lineage
from remediation_defs.impact.ordering import distances, reachable, upstreams_first
from remediation_defs.kinds.erasure import naming
from remediation_defs.kinds.erasure.blockers import blocker, joined, kept_for_children
from remediation_defs.kinds.erasure.erasure_plan import Action, Asset, Blocker
from remediation_defs.kinds.erasure.identifier_map import Confidence, Form, IdentifierMap, Table
from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.kinds.erasure.labels import Labels
from remediation_defs.kinds.erasure.search import SearchResult
from remediation_defs.kinds.erasure.unfollowed import Unfollowed
from remediation_defs.model.consumer import Consumer

_ROWLESS = ("dataJob", "dataFlow", "dataProcessInstance", "semantic_model")
_OUTSIDE = {
    **dict.fromkeys(["chart", "dashboard", "exposure"], "bi_extract"),
    **dict.fromkeys(["mlFeature", "mlFeatureTable", "mlPrimaryKey"], "ml_feature"),
    **dict.fromkeys(["mlModel", "mlModelGroup", "mlModelDeployment"], "ml_model"),
}


@dataclass(frozen=True)
class ActionChooser:
    inventory: Inventory
    id_map: IdentifierMap
    labels: Mapping[str, Labels]
    result: SearchResult
    unfollowed: Sequence[Unfollowed]
    parents: Mapping[str, set[str]]  # by table: those that it refers to
    graph: lineage.Lineage
    weak_matches: Mapping[str, Sequence[Blocker]]  # by table

    def assets(self) -> tuple[Asset, ...]:
        tables = self.id_map.tables
        order = upstreams_first(sorted(tables, key=self._nearness), self.inventory.reads)
        found = [asset for key in order if (asset := self._of_table(tables[key]))]
        return (*found, *self._outside())

    @cached_property
    def changed(self) -> list[str]:
        return [
            key
            for key, table in self.id_map.tables.items()
            if table.stores_rows and (table.deletes or table.masked) and key not in self._spared
        ]

    @cached_property
    def rebuilt(self) -> list[str]:
        """Stored history runs too, to show that the next run does not bring the subject back."""
        return [
            key
            for key, table in self.id_map.tables.items()
            if key in self._reached and not table.is_source and key not in self._spared
        ]

    @cached_property
    def _reached(self) -> set[str]:
        starts = (key for key, table in self.id_map.tables.items() if table.is_involved)
        shown = filter(None, map(self._table_of, self.graph.consumers))
        return reachable((*starts, *shown), self.inventory.reads)

    @cached_property
    def _spared(self) -> dict[str, Blocker]:
        """Tables that the script must not touch."""
        tables, spared = self.id_map.tables, {}
        manual = {self.inventory.find(text).key for text in self.inventory.settings.manual}
        for key, table in tables.items():
            if key in self.result.unreadable:
                spared[key] = blocker("unreadable", f"{self.result.unreadable[key]}.")
            elif self.labels[key].legal_hold:
                again = " Its next dbt run will change it." * (table.form is Form.MODEL)
                spared[key] = blocker("legal_hold", f"It is under a legal hold.{again}")
            elif key in manual:
                spared[key] = blocker("set_manual", "erasure.manual lists it.")
            elif table.form is Form.FILE:
                spared[key] = blocker("outside_the_warehouse", "Its rows are stored elsewhere.")
        staying = {key: self.result.hits[key] for key in spared if key in self.result.hits}
        return spared | kept_for_children(tables, staying, spared)

    @cached_property
    def _unfollowed(self) -> dict[str, list[str]]:
        """With the children and stored copies of such tables, whose rows stay with theirs."""
        tables, found = self.id_map.tables, dict[str, list[str]]()
        for each in (each for each in self.unfollowed if each.holds):
            found.setdefault(each.table, []).append(each.text)
        named = [
            key
            for key, doubts in self.weak_matches.items()
            if not tables[key].claims and any(each.code == "shared_rows" for each in doubts)
        ]
        for key in reachable((*found, *named), self.parents) - {*found, *named}:
            if tables[key].stores_rows:
                found[key] = ["It refers to a table in which rows that may be the subject's stay."]
        for key in reachable(found, self.inventory.reads) - found.keys():
            if key in tables and tables[key].form is Form.HISTORY:
                found[key] = ["It keeps rows from a table whose link is not followed."]
        return found

    def _of_table(self, table: Table) -> Asset | None:
        key = table.key
        action, stop = self._action(table), self._spared.get(key)
        may_hold = key in self.result.hits or key in self.result.unreadable
        kept = bool(stop and (may_hold or (key in self._reached and not table.owners)))
        if stop and kept:
            retains = stop.code in ("legal_hold", "kept_for_child")
            action = Action.RETAIN if retains else Action.MANUAL
        else:
            stop = joined([*self._blockers(table, action), *self.weak_matches.get(key, ())])
            action = Action.MANUAL if stop and action is Action.NONE else action
        if not stop and key not in self._reached:
            return None
        return Asset(
            consumer=self._consumer(table),
            table=key,
            action=action,
            evidence=tuple(self._evidence(table)),
            confidence=self._confidence(table, action),
            blocker=stop,
            kept=kept,
            path=self.id_map.path(key) if table.is_involved else "",
        )

    def _action(self, table: Table) -> Action:
        if table.key in self.changed:
            if table.cleared:
                return Action.ANONYMISE
            return Action.DELETE if table.deletes else Action.MASK
        is_rebuilt = table.key in self.rebuilt and table.form is not Form.HISTORY
        return Action.REBUILD if is_rebuilt else Action.NONE

    def _blockers(self, table: Table, action: Action) -> Iterator[Blocker]:
        key, labels = table.key, self.labels[table.key]
        if table.form is Form.SEED and key in self.result.hits:
            yield blocker("seed_file", "The next `dbt seed` would bring the subject back.")
        if key in self._unfollowed:
            yield blocker("link_not_followed", " ".join(self._unfollowed[key]))
        elif labels.personal and not table.holders and action is not Action.REBUILD:
            cause = "It is labelled as personal data, and no link leads from the subject to it."
            yield blocker("unreachable_personal_data", cause)
        elif table.stores_rows and key in self._reached and not table.is_involved:
            cause = "It keeps what it once read, and no column tells which rows are the subject's."
            yield blocker("no_identifier", cause)
        if table.stores_rows and table.claims and not table.deletes:
            personal = {*labels.personal_columns, *naming.personal_columns(table.columns)}
            if names := ", ".join(sorted(personal - set(table.cleared))):
                cause = f"The subject's rows stay, and nothing clears {names}."
                yield blocker("kept_personal_data", cause)

    def _evidence(self, table: Table) -> Iterator[str]:
        for holder in table.holders:
            yield f"{holder.label} holds {holder.identity}, by {holder.evidence}"
        for name in table.texts:
            yield f"the search found the subject within {name}"
        if (stop := self._spared.get(table.key)) and table.holders:
            yield f"the script leaves it alone ({stop.code})"
        if not table.is_involved:
            yield "it is downstream" if table.key in self._reached else "it is in a searched schema"

    def _confidence(self, table: Table, action: Action) -> Confidence:
        levels = [holder.confidence for holder in table.owners or table.holders]
        if action is Action.REBUILD or Confidence.HIGH in levels:
            return Confidence.HIGH
        return Confidence.MEDIUM if levels or table.texts else Confidence.LOW

    def _consumer(self, table: Table) -> Consumer:
        labels = self.labels[table.key]
        resource = self.inventory.resources.get(table.node)
        above = self.inventory.reads.get(table.key, set()) & self._reached
        consumer = Consumer(
            id=_id_of(table),
            name=table.name,
            kind="table" if table.stores_rows else table.form.value,
            urns=labels.urns,
            hops=self._hops.get(table.key, 1),
            evidence="column" if table.is_involved else "table",
            owners=labels.owners,
            labels=labels.labels,
            upstreams=tuple(sorted(self._ids(above))),
        )
        if not resource:
            return consumer
        project, node = resource.project.parsed, resource.node
        in_dbt = {
            "name": node.name,
            "kind": resource.kind,
            "unique_id": node.unique_id,
            "repository": project.repository,
            "path": "" if resource.installed else project.in_repository(node.path),
        }
        return consumer.model_copy(update=in_dbt)

    def _outside(self) -> Iterator[Asset]:
        keys = {asset.id: self._table_of(asset) for asset in self.graph.assets}
        feeding = {upstream for asset in self.graph.consumers for upstream in asset.upstreams}
        for asset, consumer in zip(self.graph.consumers, self.graph.as_consumers(), strict=True):
            if keys[asset.id]:
                continue
            resource = self.inventory.resources.get(asset.unique_id)
            unbuilt = bool(resource and resource.relation)
            is_ml = resource and resource.node.details.get("type") == "ml"
            code = "ml_model" if is_ml else _OUTSIDE.get(asset.kind, "export")
            # A job whose output the catalog does not know sends the rows somewhere unknown.
            exports = asset.kind == "dataJob" and asset.id not in feeding
            rowless = unbuilt or (asset.kind in _ROWLESS and not exports)
            above = [next(self._ids([keys.get(up, "")]), up) for up in asset.upstreams]
            yield Asset(
                consumer=consumer.model_copy(
                    update={"upstreams": tuple(above), "hops": consumer.hops + 1}
                ),
                action=Action.NONE if rowless else Action.MANUAL,
                evidence=("it stores no rows" if rowless else "it is downstream",),
                confidence=Confidence.HIGH if rowless else Confidence.LOW,
                blocker=None if rowless else blocker(code, "It may keep a copy, out of our reach."),
            )

    def _ids(self, keys: Iterable[str]) -> Iterator[str]:
        return (_id_of(self.id_map.tables[key]) for key in keys if key in self.id_map.tables)

    def _table_of(self, asset: lineage.Asset) -> str:
        resources = map(self.inventory.resources.get, asset.unique_ids)
        keys = (*map(self.inventory.key, resources), *map(self._by_urn.get, asset.urns))
        return next((key for key in keys if key and key in self.id_map.tables), "")

    def _nearness(self, key: str) -> tuple[bool, int, str]:
        return key != self.id_map.anchor[0], self._hops.get(key, 1), key

    @cached_property
    def _hops(self) -> dict[str, int]:
        starts = {key: 1 for key in self._reached if not self.inventory.reads.get(key)}
        return distances(starts, self.inventory.reads)

    @cached_property
    def _by_urn(self) -> dict[str, str]:
        return {urn: key for key, labels in self.labels.items() for urn in labels.urns}


def _id_of(table: Table) -> str:
    return table.node or str(table.relation)
