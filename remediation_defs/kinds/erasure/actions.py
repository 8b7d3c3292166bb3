"""Gives each asset its action, evidence, confidence and blocker."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from remediation_defs.impact import lineage
from remediation_defs.impact.ordering import distances, upstreams_first
from remediation_defs.kinds.erasure.atlas import Atlas, Confidence, Form, Table
from remediation_defs.kinds.erasure.blockers import blocker, joined
from remediation_defs.kinds.erasure.dossier import Action, Asset, Blocker
from remediation_defs.kinds.erasure.doubts import Doubts
from remediation_defs.kinds.erasure.estate import Estate
from remediation_defs.kinds.erasure.labels import Labels
from remediation_defs.kinds.erasure.search import Sweep
from remediation_defs.model.consumer import Consumer

_ROWLESS = ("dataJob", "dataFlow", "dataProcessInstance", "semantic_model")
_OUTSIDE = {
    **dict.fromkeys(["chart", "dashboard", "exposure"], "bi_extract"),
    **dict.fromkeys(["mlFeature", "mlFeatureTable", "mlPrimaryKey"], "ml_feature"),
    **dict.fromkeys(["mlModel", "mlModelGroup", "mlModelDeployment"], "ml_model"),
}


@dataclass(frozen=True)
class Judge:
    estate: Estate
    atlas: Atlas
    labels: Mapping[str, Labels]
    sweep: Sweep
    unfollowed: Mapping[str, str]
    graph: lineage.Lineage
    doubts: Doubts

    def assets(self) -> tuple[Asset, ...]:
        tables = self.atlas.tables
        order = upstreams_first(sorted(tables, key=self._nearness), self.estate.reads)
        found = [asset for key in order if (asset := self._of_table(tables[key]))]
        return (*found, *self._outside())

    @cached_property
    def changed(self) -> list[str]:
        return [
            key
            for key, table in self.atlas.tables.items()
            if table.stores_rows and (table.holders or table.texts) and key not in self._spared
        ]

    @cached_property
    def rebuilt(self) -> list[str]:
        """Stored history runs too, to show that the next run does not bring the subject back."""
        stateless = (Form.MODEL, Form.VIEW, Form.MATERIALIZED, Form.HISTORY)
        return [
            key
            for key, table in self.atlas.tables.items()
            if key in self._reached and table.form in stateless and key not in self._spared
        ]

    @cached_property
    def _reached(self) -> dict[str, int]:
        starts = {
            key: 0 for key, table in self.atlas.tables.items() if table.holders or table.texts
        }
        shown = (self._table_of(asset) for asset in self.graph.consumers)
        return distances(dict.fromkeys(filter(None, shown), 1) | starts, self.estate.reads)

    @cached_property
    def _spared(self) -> dict[str, Blocker]:
        """Tables that the script must not touch."""
        tables, spared = self.atlas.tables, {}
        manual = {self.estate.find(text).key for text in self.estate.settings.manual}
        for key, table in tables.items():
            if key in self.sweep.unreadable:
                spared[key] = blocker("unreadable", f"{self.sweep.unreadable[key]}.")
            elif self.labels[key].legal_hold:
                again = " Its next dbt run will change it." * (table.form is Form.MODEL)
                spared[key] = blocker("legal_hold", f"It is under a legal hold.{again}")
            elif key in manual:
                spared[key] = blocker("set_manual", "erasure.manual lists it.")
            elif table.form is Form.FILE:
                spared[key] = blocker("outside_the_warehouse", "Its rows are stored elsewhere.")
        # A foreign key would refuse the parent's deletion, or pass it on to the kept rows.
        for key in (waiting := [key for key in spared if key in self.sweep.hits]):
            for name in self.sweep.hits.get(key, ()):
                for parent in tables[key].references.get(name, ()):
                    if parent not in spared and tables[parent].owners:
                        cause = f"Rows that stay in {tables[key].name} have a foreign key to it."
                        spared[parent] = blocker("kept_for_child", cause)
                        waiting.append(parent)
        return spared

    def _of_table(self, table: Table) -> Asset | None:
        key, labels = table.key, self.labels[table.key]
        action, stop = self._action(table), self._spared.get(key)
        may_hold = key in self.sweep.hits or key in self.sweep.unreadable
        kept = bool(stop and (may_hold or (key in self._reached and not table.owners)))
        if stop and kept:
            retains = stop.code in ("legal_hold", "kept_for_child")
            action = Action.RETAIN if retains else Action.MANUAL
        else:
            stop = joined([self._blocker(table, action), *self.doubts.about(table, labels)])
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
        )

    def _action(self, table: Table) -> Action:
        if table.key in self.changed:
            return Action.DELETE if table.owners else Action.MASK
        is_rebuilt = table.key in self.rebuilt and table.form is not Form.HISTORY
        return Action.REBUILD if is_rebuilt else Action.NONE

    def _blocker(self, table: Table, action: Action) -> Blocker | None:
        key = table.key
        if table.form is Form.SEED and key in self.sweep.hits:
            return blocker("seed_file", "The next `dbt seed` would bring the subject back.")
        if key in self.unfollowed:
            cause = f"There is {self.unfollowed[key]}, but on values that people share."
            return blocker("link_not_followed", cause)
        if self.labels[key].personal and not table.holders and action is not Action.REBUILD:
            cause = "It is labelled as personal data, and no link leads from the subject to it."
            return blocker("unreachable_personal_data", cause)
        if table.stores_rows and key in self._reached and not (table.holders or table.texts):
            cause = "It keeps what it once read, and no column tells which rows are the subject's."
            return blocker("no_identifier", cause)
        return None

    def _evidence(self, table: Table) -> Iterator[str]:
        for holder in table.holders:
            yield f"{holder.column} holds {holder.identity}, by {holder.evidence}"
        for name in table.texts:
            yield f"the search found the subject within {name}"
        if (stop := self._spared.get(table.key)) and table.holders:
            yield f"the script leaves it alone ({stop.code})"
        if not (table.holders or table.texts):
            yield "it is downstream" if table.key in self._reached else "it is in a searched schema"

    def _confidence(self, table: Table, action: Action) -> Confidence:
        levels = [holder.confidence for holder in table.owners or table.holders]
        if action is Action.REBUILD or Confidence.HIGH in levels:
            return Confidence.HIGH
        return Confidence.MEDIUM if levels or table.texts else Confidence.LOW

    def _consumer(self, table: Table) -> Consumer:
        labels = self.labels[table.key]
        project, node = self.estate.nodes.get(table.node, (None, None))
        above = self.estate.reads.get(table.key, set()) & self._reached.keys()
        own = project and node and node.package == project.name
        return Consumer(
            id=_id_of(table),
            name=node.name if node else table.name,
            kind=node.resource_type if node else "table" if table.stores_rows else table.form.value,
            unique_id=table.node,
            urns=labels.urns,
            hops=self._hops.get(table.key, 1),
            evidence="column" if table.holders or table.texts else "table",
            owners=labels.owners,
            labels=labels.labels,
            upstreams=tuple(sorted(self._ids(above))),
            repository=project.repository if project else "",
            path=project.in_repository(node.path) if project and node and own else "",
        )

    def _outside(self) -> Iterator[Asset]:
        keys = {asset.id: self._table_of(asset) for asset in self.graph.assets}
        feeding = {upstream for asset in self.graph.consumers for upstream in asset.upstreams}
        for asset, consumer in zip(self.graph.consumers, self.graph.as_consumers(), strict=True):
            if keys[asset.id]:
                continue
            unbuilt = bool(self.estate.key(asset.unique_id))
            node = self.estate.nodes.get(asset.unique_id, (None, None))[1]
            is_ml = node and node.details.get("type") == "ml"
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
        return (_id_of(self.atlas.tables[key]) for key in keys if key in self.atlas.tables)

    def _table_of(self, asset: lineage.Asset) -> str:
        keys = (*map(self.estate.key, asset.unique_ids), *map(self._by_urn.get, asset.urns))
        return next((key for key in keys if key and key in self.atlas.tables), "")

    def _nearness(self, key: str) -> tuple[bool, int, str]:
        return key != self.atlas.anchor[0], self._hops.get(key, 1), key

    @cached_property
    def _hops(self) -> dict[str, int]:
        starts = {key: 1 for key in self._reached if not self.estate.reads.get(key)}
        return distances(starts, self.estate.reads)

    @cached_property
    def _by_urn(self) -> dict[str, str]:
        return {urn: key for key, labels in self.labels.items() for urn in labels.urns}


def _id_of(table: Table) -> str:
    return table.node or str(table.relation)
