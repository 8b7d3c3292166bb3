"""Everything downstream of some entities, at table level, with column evidence where it exists.

A missing column edge proves nothing, so columns never narrow the walk.
"""

from collections.abc import Collection, Iterator, Mapping

from remediation_defs.impact.contradictions import await_any, contradiction, missing_links
from remediation_defs.impact.downstream import Downstream, Link
from remediation_defs.impact.folding import Group, fold, trace
from remediation_defs.impact.lineage import Lineage
from remediation_defs.impact.ordering import distances
from resources.catalog.lag import IndexWait
from resources.catalog.port import Catalog
from resources.catalog.urns import field_key, short_name, simple_path


def walk(
    catalog: Catalog,
    roots: Mapping[str, Collection[str]],
    namespace: str,
    also: Mapping[str, int] | None = None,
) -> Lineage:
    """`roots` gives each URN's columns to trace. A schemaField URN is a column of its parent.

    `also` holds consumers known from elsewhere, with their hops, in case no edge leads to them.
    Raises Failure if the graph index contradicts the aspects, and goes on doing so.
    """
    wait = IndexWait()
    while True:
        cone = Downstream(catalog, namespace)
        lineage = _walk_once(cone, _by_entity(roots), also or {})
        missing = missing_links(catalog, cone)
        if not missing:
            return lineage
        # The index may have lacked other links too, so the walk starts over once it catches up.
        if not wait.pause():
            raise contradiction(missing)
        await_any(catalog, missing, wait)


def _walk_once(
    cone: Downstream, columns: Mapping[str, set[str]], also: Mapping[str, int]
) -> Lineage:
    cone.extend([*columns, *also])
    by_column: set[Link] = set()
    while True:
        group_of = fold(cone)
        trace(group_of, columns)
        traced = {urn for group in set(group_of.values()) for urn in group.traced_urns()}
        found = cone.field_readers(traced)
        if not found:
            break
        by_column |= found
        cone.extend(reader for _, reader in found)
    for _, reader in by_column:
        group_of[reader].reads_column = True
    starts = {group_of[urn].id: 0 for urn in columns}
    others = {group_of[urn].id: hops for urn, hops in also.items()}
    blind_spots = tuple(_blind_spots(cone, [group_of[urn] for urn in columns]))
    lineage = _arrange(group_of, by_column, starts, others)
    return lineage.model_copy(update={"blind_spots": blind_spots})


def _by_entity(roots: Mapping[str, Collection[str]]) -> dict[str, set[str]]:
    columns: dict[str, set[str]] = {}
    for urn, names in roots.items():
        parent, *own = field_key(urn) or (urn,)
        columns.setdefault(parent, set()).update(map(simple_path, (*names, *own)))
    return columns


def _arrange(
    group_of: Mapping[str, Group],
    by_column: set[Link],
    starts: Mapping[str, int],
    others: Mapping[str, int],
) -> Lineage:
    groups = {group.id: group for group in group_of.values()}
    tables = {id_: {group_of[up].id for up, _ in g.links} - {id_} for id_, g in groups.items()}
    reads = {id_: tables[id_] | {edge[0] for edge in g.edges} for id_, g in groups.items()}
    for up, down in by_column:
        reads[group_of[down].id].add(group_of[up].id)
    # Table-level edges count the hops. Weaker ties place only what those do not reach.
    hops = distances(distances(starts, tables), reads)
    hops = distances({**others, **hops}, reads)
    return Lineage.of({id_: groups[id_].asset(hops[id_], reads[id_]) for id_ in hops}, starts)


def _blind_spots(cone: Downstream, roots: list[Group]) -> Iterator[str]:
    for urn in sorted({root.facts[0].urn for root in roots if root.facts[0].removed}):
        yield f"{short_name(urn)} is soft-deleted in the catalog, so its lineage may be old."
    for urn in sorted(cone.cut_off()):
        yield f"{short_name(urn)} is soft-deleted in the catalog; what reads it was not followed."
    for urn, other in sorted(pair for pair in cone.lookalikes if pair[1] not in cone.members):
        yield (
            f"{short_name(other)} differs from {short_name(urn)} only in case, but has a schema of"
            " its own; what reads it was not followed."
        )
