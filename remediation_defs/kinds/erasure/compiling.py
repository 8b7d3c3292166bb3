"""From a subject and today's warehouse to an erasure plan."""

from collections.abc import Collection

from remediation_defs.impact.ordering import reachable
from remediation_defs.kinds.erasure.actions import ActionChooser
from remediation_defs.kinds.erasure.erasure_plan import ErasurePlan
from remediation_defs.kinds.erasure.explore import Explorer
from remediation_defs.kinds.erasure.identifier_map import (
    VERSION,
    Form,
    IdentifierColumn,
    IdentifierMap,
    Identifiers,
    Role,
)
from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.kinds.erasure.labels import read_labels
from remediation_defs.kinds.erasure.outline import read_outline
from remediation_defs.kinds.erasure.sandbox_copy import SandboxCopy
from remediation_defs.kinds.erasure.search import Searcher
from remediation_defs.kinds.erasure.subject import is_loose
from remediation_defs.kinds.erasure.weak_matches import WeakMatches
from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import Relation
from remediation_defs.model.stages import Impact
from remediation_defs.model.values import digest_of
from resources.catalog.urns import relation_urn

_BLIND_SPOTS = (
    "Backups, database logs, freed pages and copies that no lineage shows are out of reach.",
    "Names, and keys that are short or numeric, are matched only in columns known to hold them.",
    "Encrypted, compressed or binary values cannot be searched.",
)


def bare_map(inventory: Inventory, anchor: str) -> IdentifierMap:
    """Only the anchor's own column is known to hold anything."""
    key, name = inventory.column_ref(anchor)
    table = inventory.everything[key]
    if not table.is_source:
        raise BadInput(
            "anchor_is_derived",
            f"{table.name} is built from other tables, so erasing there would not last.",
            "Give the column of the source table or seed that it reads.",
        )
    identity = f"{table.name}.{name}"
    holder = IdentifierColumn(column=name, identity=identity, role=Role.OWNS, evidence="the anchor")
    tables = inventory.scope(key) | {key: table.model_copy(update={"holders": (holder,)})}
    return IdentifierMap(
        dialect=inventory.dialect,
        anchor=(key, name),
        subject=identity,
        address=False,
        tables=tables,
        personal=(identity,),
        unsearched=inventory.unsearched(tables),
        version=VERSION,
    )


def for_subjects(id_map: IdentifierMap, known: Identifiers) -> IdentifierMap:
    """A bare map that knows whether the spelling of these subjects may vary."""
    return id_map.model_copy(update={"address": any(map(is_loose, known[id_map.subject]))})


def compile_impact(
    copy: SandboxCopy,
    start: IdentifierMap,
    known: Identifiers,
    searcher: Searcher,
    also: Collection[Relation],
) -> tuple[Impact, Identifiers]:
    """`also` are the tables in which an earlier case found the subject."""
    inventory, flows = copy.inventory, copy.flows()
    inventory.services.progress("Following the subject's identifiers through the warehouse")
    labels = read_labels(inventory, start.tables)
    with inventory.warehouse.one_visit():
        start = start.model_copy(update={"tagged": searcher.owns_tags(start, known)})
        explorer = Explorer(inventory, start, known, flows, labels, searcher)
        id_map, values, result = explorer.explore()
        weak = WeakMatches(searcher, id_map, values, explorer.masked, explorer.linked)
        readable = (key for key in id_map.tables if key not in result.unreadable)
        doubts = {key: list(weak.about(id_map.tables[key], labels[key])) for key in readable}
    roots = _roots(inventory, id_map, also)
    outline = read_outline(inventory, id_map.tables, labels, roots)
    chooser = ActionChooser(
        inventory,
        id_map,
        labels,
        result,
        explorer.unfollowed,
        explorer.parents,
        outline.lineage,
        doubts,
    )
    planned = ErasurePlan(
        atlas=id_map,
        assets=chooser.assets(),
        roots=tuple(roots),
        facts=tuple(sorted(outline.facts)),
        changed=tuple(chooser.changed),
        rebuilt=tuple(chooser.rebuilt),
    )
    anchor, count = id_map.anchor_table, result.hits.get(id_map.anchor[0], {})
    guess = relation_urn(inventory.dialect, anchor.relation, inventory.services.settings.catalog)
    untraced = ", ".join(id_map.tables[key].name for key in chooser.rebuilt if key not in flows)
    spots = [f"The SQL of {untraced} could not be followed, so columns were matched by name."]
    spots = spots if untraced else []
    if id_map.unsearched:
        spots.append(
            f"Schemas not searched: {', '.join(id_map.unsearched)}. erasure.schemas adds them."
        )
    passed = (f"Not followed: {each.text}" for each in explorer.unfollowed if not each.holds)
    impact = Impact(
        roots=labels[anchor.key].urns or (guess,),
        consumers=tuple(asset.consumer for asset in planned.assets),
        commits={project.repository: project.commit for project in inventory.projects},
        fingerprint=digest_of(planned.facts),
        blind_spots=(*_BLIND_SPOTS, *spots, *outline.lineage.blind_spots),
        notes=(*_notes(id_map, count.get(id_map.anchor[1], 0)), *passed),
        data=planned.model_dump(mode="json", by_alias=True),
    )
    return impact, values


def _roots(
    inventory: Inventory, id_map: IdentifierMap, also: Collection[Relation]
) -> list[Relation]:
    """Where lineage is walked from: what is reached, and not built from something reached."""
    tables = id_map.tables
    found = (key for key, table in tables.items() if table.is_involved or table.relation in also)
    reached = reachable(found, inventory.reads)
    return sorted(
        table.relation
        for key, table in tables.items()
        if key in reached
        and not (table.form in (Form.MODEL, Form.HISTORY) and inventory.reads[key] & reached)
    )


def _notes(id_map: IdentifierMap, matches: int) -> tuple[str, ...]:
    schemas = ", ".join(sorted({table.relation.schema for table in id_map.tables.values()}))
    notes = [f"Schemas searched: {schemas}."]
    if matches != 1:
        notes.append(f"{matches or 'No'} rows of {id_map.subject} match the subject.")
    return tuple(notes)
