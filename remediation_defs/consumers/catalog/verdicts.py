"""Verdicts for the consumers whose code we cannot read, from what happens to their inputs."""

from collections.abc import Iterator, Mapping, Sequence

from remediation_defs.impact.gaps import listed
from remediation_defs.impact.lineage import Asset
from remediation_defs.impact.merged_lineage import MergedLineage, disagreements, stale_assets
from remediation_defs.impact.ordering import distances, upstreams_first
from remediation_defs.model.consumer import Consumer, Finding, Verdict
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.reasons import NEXT_STEPS, Reason


def judge(
    found: MergedLineage, findings: Sequence[Finding], diffs: Mapping[Relation, TableDiff]
) -> tuple[tuple[Finding, ...], tuple[str, ...]]:
    graph = _Graph(found, findings, diffs)
    judged = {f.consumer.id: graph.reviewed(f) for f in findings}
    judged |= _dependants(findings, judged)
    judged |= {f.consumer.id: f for f in graph.unread()}
    order = upstreams_first(judged, graph.reads(judged))
    unknown = [
        finding.consumer.name
        for finding in findings
        if finding.consumer.kind in ("airflow", "lookml", "sql") and not graph.assets_of(finding)
    ]
    notes = disagreements(found)
    if unknown:
        notes += (f"Only their code shows that these read the changed data: {listed(unknown)}.",)
    return tuple(judged[id_] for id_ in order), notes


def _dependants(findings: Sequence[Finding], judged: Mapping[str, Finding]) -> dict[str, Finding]:
    """Holds for what builds on a withheld repair but is no catalog asset, such as a test."""
    repaired = (f.consumer.id for f in findings if f.verdict is Verdict.REPAIRED)
    withheld = {id_: 0 for id_ in repaired if judged[id_].verdict is Verdict.HELD}
    reads = {id_: f.consumer.upstreams for id_, f in judged.items() if not f.consumer.urns}
    return {
        id_: _held(judged[id_], Reason.UPSTREAM_HELD, "It builds on a repair that is held.")
        for id_ in distances(withheld, reads)
        if judged[id_].verdict is not Verdict.HELD
    }


class _Graph:
    """The pinned assets, with the findings that speak for them."""

    def __init__(
        self, found: MergedLineage, findings: Sequence[Finding], diffs: Mapping[Relation, TableDiff]
    ) -> None:
        self._found = found
        lineage = found.lineage
        self._assets = {asset.id: asset for asset in lineage.assets}
        self._consumers = {c.id: c for c in lineage.as_consumers(lineage.assets)}
        self._roots = {root.id for root in lineage.roots}
        self._stale = stale_assets(found)
        self._holders: dict[str, list[Asset]] = {}
        for asset in lineage.assets:
            for key in (*asset.unique_ids, *(urn.lower() for urn in asset.urns)):
                self._holders.setdefault(key, []).append(asset)
        self._speakers: dict[str, list[Finding]] = {}
        for finding in findings:
            for asset in self.assets_of(finding):
                self._speakers.setdefault(asset.id, []).append(finding)
        self._shifted = self._roots | set(self._shifted_assets(diffs))
        self._held, self._doubted = self._holds()

    def assets_of(self, finding: Finding) -> list[Asset]:
        consumer = finding.consumer
        keys = (consumer.unique_id or consumer.id, *(urn.lower() for urn in consumer.urns))
        return list({a.id: a for key in keys for a in self._holders.get(key, ())}.values())

    def reviewed(self, finding: Finding) -> Finding:
        """A verdict from code, with the catalog's facts. It stands unless those undermine it."""
        assets = self.assets_of(finding)
        finding = finding.model_copy(update={"consumer": self._enriched(finding.consumer, assets)})
        if finding.verdict is Verdict.HELD:
            return finding
        if candidates := self._found.ambiguous.get(_dbt_id(finding)):
            detail = f"Several datasets claim to be this node: {', '.join(candidates)}."
            return _held(finding, Reason.AMBIGUOUS_DATASET, detail)
        doubts = [up for a in assets for up in self._trusted_reads(a) if up in self._doubted]
        if doubts and any(asset.id in self._doubted for asset in assets):
            detail = f"It reads {self._names(doubts)}, which is held."
            return _held(finding, Reason.UPSTREAM_HELD, detail)
        if finding.reason == Reason.NOT_USED and any(a.reads_column for a in assets):
            note = "The catalog has column lineage to it, but its code does not use the column."
            return finding.model_copy(update={"notes": (*finding.notes, note)})
        return finding

    def unread(self) -> Iterator[Finding]:
        """A verdict on each consumer that no finding speaks for."""
        for asset in self._found.lineage.consumers:
            if asset.id not in self._speakers:
                reason, detail = self._reason(asset)
                consumer = self._consumers[asset.id]
                upstreams = self._finding_ids(consumer.upstreams)
                yield Finding(
                    consumer=consumer.model_copy(update={"upstreams": upstreams}),
                    verdict=Verdict.HELD if asset.id in self._held else Verdict.UNAFFECTED,
                    reason=reason,
                    detail=detail,
                    next_step=NEXT_STEPS.get(reason, ""),
                )

    def reads(self, judged: Mapping[str, Finding]) -> dict[str, set[str]]:
        """By finding ID, for ordering. Unlike a consumer's `upstreams`, this has the roots."""
        return {
            id_: {
                *finding.consumer.upstreams,
                *self._finding_ids([u for a in self.assets_of(finding) for u in a.upstreams]),
            }
            for id_, finding in judged.items()
        }

    def _shifted_assets(self, diffs: Mapping[Relation, TableDiff]) -> Iterator[str]:
        tables = {relation.folded for relation, diff in diffs.items() if diff}
        for node in self._found.code.nodes:
            if node.relation and node.relation.folded in tables:
                yield from (asset.id for asset in self._holders.get(node.unique_id, ()))
        names = {str(table) for table in tables}
        for id_, asset in self._assets.items():
            speakers = self._speakers.get(id_, ())
            if asset.name.lower() in names or any(finding.outputs for finding in speakers):
                yield id_

    def _holds(self) -> tuple[set[str], set[str]]:
        """The held assets, and those among them whose hold the code's verdicts did not know of."""
        unread = {id_: a for id_, a in self._assets.items() if id_ not in self._speakers}
        unread = {id_: asset for id_, asset in unread.items() if id_ not in self._roots}
        known = {
            id_
            for id_, findings in self._speakers.items()
            if any(finding.verdict is Verdict.HELD for finding in findings)
        }
        inputs = {id_: asset.upstreams for id_, asset in unread.items()}
        exposed = distances(dict.fromkeys(known | self._shifted, 0), inputs).keys() & unread.keys()
        unsure = {a.id for id_ in self._found.ambiguous for a in self._holders.get(id_, ())}
        # What reads a repair that now waits for a decision was proved only with that repair.
        withheld = {
            id_
            for id_ in unsure - known
            if any(f.verdict is Verdict.REPAIRED for f in self._speakers.get(id_, ()))
        }
        trusted = {id_: self._trusted_reads(a) for id_, a in self._assets.items()}
        trusted = {id_: ups for id_, ups in trusted.items() if id_ not in self._roots}
        doubted = set(distances(dict.fromkeys(exposed | withheld, 0), trusted))
        held = set(distances(dict.fromkeys(known | doubted | unsure, 0), inputs))
        return held, doubted

    def _trusted_reads(self, asset: Asset) -> Sequence[str]:
        """The upstreams whose hold casts doubt on this asset.

        Where the code has spoken, it outweighs an edge from a stale node. A job that leads to a
        dbt model merely runs it, and one that leads to another job merely runs first.
        """
        if asset.id not in self._speakers:
            return asset.upstreams
        upstreams = (self._assets[up] for up in asset.upstreams if up not in self._stale)
        scheduled = asset.kind in ("dataJob", "model", "snapshot", "seed")
        return [up.id for up in upstreams if not (scheduled and up.kind == "dataJob")]

    def _reason(self, asset: Asset) -> tuple[Reason, str]:
        changed = [up for up in asset.upstreams if up in self._shifted]
        held = [up for up in asset.upstreams if up in self._held]
        if asset.id not in self._held:
            detail = f"What it reads keeps its columns and rows: {self._names(asset.upstreams)}."
            return Reason.INPUTS_UNCHANGED, detail
        if not changed and not held:
            return Reason.AMBIGUOUS_DATASET, "Several datasets claim to be this node."
        if asset.id in self._stale:
            detail = f"The catalog says that it reads {self._names(changed or held)}; no code does."
            return Reason.STALE_CATALOG_NODE, detail
        if not changed:
            return Reason.UPSTREAM_HELD, f"It reads {self._names(held)}, which is held."
        detail = f"It reads {self._names(changed)}, which changes"
        if asset.reads_column:
            return Reason.READS_CHANGED_COLUMN, f"{detail}, and lineage shows the column."
        return Reason.READS_CHANGED_TABLE, f"{detail}. Nothing shows which columns it uses."

    def _enriched(self, consumer: Consumer, assets: Sequence[Asset]) -> Consumer:
        if not assets:
            return consumer
        reads = [up for asset in assets for up in self._consumers[asset.id].upstreams]
        own_reads = tuple(id_ for id_ in self._finding_ids(reads) if id_ != consumer.id)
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

    def _finding_ids(self, asset_ids: Sequence[str]) -> tuple[str, ...]:
        ids = [[f.consumer.id for f in self._speakers.get(id_, ())] or [id_] for id_ in asset_ids]
        return _joined(*ids)

    def _names(self, asset_ids: Sequence[str]) -> str:
        return listed(self._assets[id_].name for id_ in asset_ids)


def _dbt_id(finding: Finding) -> str:
    return finding.consumer.unique_id or finding.consumer.id


def _held(finding: Finding, reason: Reason, detail: str) -> Finding:
    """Its proofs stay, so that an approver can still decide to apply its patch."""
    change = {"verdict": Verdict.HELD, "reason": reason.value, "next_step": NEXT_STEPS[reason]}
    return finding.model_copy(update={**change, "detail": detail})


def _joined(*groups: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))
