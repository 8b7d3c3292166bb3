"""What a walk finds: the assets downstream of some roots, with siblings folded into one."""

from collections.abc import Collection, Iterable, Mapping

from remediation_defs.impact.ordering import upstreams_first
from remediation_defs.model.consumer import Consumer
from remediation_defs.model.values import Value, digest_of


class Field(Value):
    name: str  # the simple path, such as `address.city`
    path: str  # as stored, which is what a schemaField URN needs
    type: str = ""  # the native one
    labels: tuple[str, ...] = ()  # URNs of its tags and glossary terms


class Asset(Value):
    id: str  # its dbt unique ID if no other asset has that too, or else its first URN
    name: str
    kind: str  # a dbt resource type, or a catalog entity type
    urns: tuple[str, ...] = ()  # siblings included, dbt's first; none if only code shows it
    deleted: tuple[str, ...] = ()  # its soft-deleted URNs, whose readers still count
    unique_ids: tuple[str, ...] = ()  # of the dbt nodes that it stands for, its builder first
    hops: int = 0  # the fewest from a root, counting siblings as one
    upstreams: tuple[str, ...] = ()  # IDs of the assets of this walk that it reads, roots too
    links: tuple[tuple[str, str], ...] = ()  # table-level edges into it, as pairs of URNs
    columns: tuple[str, ...] = ()  # its own that derive from the traced ones
    reads_column: bool = False  # column lineage leads here from a traced column
    fields: tuple[Field, ...] = ()
    # Our own write-backs are left out of these three.
    owners: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # URNs of its tags, glossary terms and domain
    description: str = ""
    stored: bool = False  # false if the catalog merely refers to it
    production: bool = False  # an ML model in PROD, or a deployment in service

    @property
    def unique_id(self) -> str:
        return self.unique_ids[0] if self.unique_ids else ""


class Lineage(Value):
    roots: tuple[Asset, ...] = ()
    consumers: tuple[Asset, ...] = ()  # upstreams first
    blind_spots: tuple[str, ...] = ()

    @classmethod
    def of(cls, assets: Mapping[str, Asset], roots: Collection[str]) -> "Lineage":
        """From assets by ID. They come upstreams first, and otherwise nearest first."""
        nearest = sorted(assets, key=lambda id_: (assets[id_].hops, id_))
        ordered = upstreams_first(nearest, {id_: assets[id_].upstreams for id_ in assets})
        return cls(
            roots=tuple(assets[id_] for id_ in ordered if id_ in roots),
            consumers=tuple(assets[id_] for id_ in ordered if id_ not in roots),
        )

    @property
    def assets(self) -> tuple[Asset, ...]:
        return (*self.roots, *self.consumers)

    @property
    def root_urns(self) -> tuple[str, ...]:
        return tuple(urn for root in self.roots for urn in root.urns)

    @property
    def fingerprint(self) -> str:
        """Covers the graph alone. Our write-backs add no asset and no lineage edge."""
        return digest_of(
            sorted(
                (a.urns, a.unique_ids, a.upstreams, a.links, a.reads_column, a.hops == 0)
                for a in self.assets
            )
        )

    def as_consumers(self, assets: Iterable[Asset] | None = None) -> tuple[Consumer, ...]:
        """The consumers, or the given assets, as plans show them."""
        roots = {root.id for root in self.roots}
        return tuple(
            Consumer(
                id=asset.id,
                name=asset.name,
                kind=asset.kind,
                unique_id=asset.unique_id,
                urns=asset.urns,
                hops=asset.hops,
                evidence="column" if asset.reads_column else "table",
                owners=asset.owners,
                labels=asset.labels,
                upstreams=tuple(upstream for upstream in asset.upstreams if upstream not in roots),
            )
            for asset in (self.consumers if assets is None else assets)
        )
