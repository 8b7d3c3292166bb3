"""The catalog's assets, matched with the findings that the code gave for them."""

from collections.abc import Iterator, Mapping, Sequence

from remediation_defs.impact.gaps import listed
from remediation_defs.impact.lineage import Asset
from remediation_defs.impact.merged_lineage import MergedLineage, stale_assets
from remediation_defs.model.consumer import Consumer, Finding, Verdict
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff


class MatchedAssets:
    """Every set here holds asset IDs."""

    def __init__(
        self, found: MergedLineage, findings: Sequence[Finding], diffs: Mapping[Relation, TableDiff]
    ) -> None:
        lineage = found.lineage
        self.by_id = {asset.id: asset for asset in lineage.assets}
        self._consumers = {c.id: c for c in lineage.as_consumers(lineage.assets)}
        self._roots = {root.id for root in lineage.roots}
        self._by_key: dict[str, list[Asset]] = {}
        for asset in lineage.assets:
            for key in (*asset.unique_ids, *(urn.lower() for urn in asset.urns)):
                self._by_key.setdefault(key, []).append(asset)
        self._findings: dict[str, list[Finding]] = {}
        for finding in findings:
            for asset in self.of(finding):
                self._findings.setdefault(asset.id, []).append(finding)
        self.catalog_only = self.by_id.keys() - self._findings.keys() - self._roots
        self.stale = stale_assets(found)
        self.ambiguous = {a.id for id_ in found.ambiguous for a in self._by_key.get(id_, ())}
        self.changed = self._roots | set(self._changed(found, diffs))
        self.held_by_code = self._with_verdict(Verdict.HELD)
        self.repaired = self._with_verdict(Verdict.REPAIRED) - self.held_by_code

    def of(self, finding: Finding) -> list[Asset]:
        consumer = finding.consumer
        keys = (consumer.unique_id or consumer.id, *(urn.lower() for urn in consumer.urns))
        return list({a.id: a for key in keys for a in self._by_key.get(key, ())}.values())

    def trusted_reads(self, asset: Asset) -> tuple[str, ...]:
        """The upstreams whose hold casts doubt on this asset.

        A finding from code outweighs an edge from a stale node. A job that leads to a dbt model
        merely runs it, and one that leads to another job merely runs first.
        """
        if asset.id not in self._findings:
            return asset.upstreams
        upstreams = (self.by_id[up] for up in asset.upstreams if up not in self.stale)
        scheduled = asset.kind in ("dataJob", "model", "snapshot", "seed")
        return tuple(up.id for up in upstreams if not (scheduled and up.kind == "dataJob"))

    def as_consumer(self, asset: Asset) -> Consumer:
        consumer = self._consumers[asset.id]
        return consumer.model_copy(update={"upstreams": self.finding_ids(consumer.upstreams)})

    def with_catalog_facts(self, consumer: Consumer, assets: Sequence[Asset]) -> Consumer:
        if not assets:
            return consumer
        reads = [up for asset in assets for up in self._consumers[asset.id].upstreams]
        own_reads = tuple(id_ for id_ in self.finding_ids(reads) if id_ != consumer.id)
        has_column = consumer.evidence == "column" or any(a.reads_column for a in assets)
        update = {
            "urns": _joined(*(a.urns for a in assets), consumer.urns),
            "owners": _joined(consumer.owners, *(a.owners for a in assets)),
            "labels": _joined(consumer.labels, *(a.labels for a in assets)),
            "evidence": "column" if has_column else "table",
            "hops": min(asset.hops for asset in assets),
            # For a dbt node the code is the authority, even when it lists none.
            "upstreams": consumer.upstreams
            if consumer.unique_id
            else consumer.upstreams or own_reads,
        }
        return consumer.model_copy(update=update)

    def finding_ids(self, asset_ids: Sequence[str]) -> tuple[str, ...]:
        ids = [[f.consumer.id for f in self._findings.get(id_, ())] or [id_] for id_ in asset_ids]
        return _joined(*ids)

    def names(self, asset_ids: Sequence[str]) -> str:
        return listed(self.by_id[id_].name for id_ in asset_ids)

    def _with_verdict(self, verdict: Verdict) -> set[str]:
        return {
            id_ for id_, own in self._findings.items() if any(f.verdict is verdict for f in own)
        }

    def _changed(self, found: MergedLineage, diffs: Mapping[Relation, TableDiff]) -> Iterator[str]:
        tables = {relation.folded for relation, diff in diffs.items() if diff}
        for node in found.code.nodes:
            if node.relation and node.relation.folded in tables:
                yield from (asset.id for asset in self._by_key.get(node.unique_id, ()))
        names = {str(table) for table in tables}
        for id_, asset in self.by_id.items():
            if asset.name.lower() in names or any(f.outputs for f in self._findings.get(id_, ())):
                yield id_


def _joined(*groups: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))
