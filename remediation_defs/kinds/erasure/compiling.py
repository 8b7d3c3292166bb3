"""From a subject and the world as it is to a dossier."""

from collections.abc import Collection

from remediation_defs.impact.ordering import distances
from remediation_defs.kinds.erasure.actions import Judge
from remediation_defs.kinds.erasure.atlas import Atlas, Form, Holder, Identifiers, Role
from remediation_defs.kinds.erasure.bench import Bench
from remediation_defs.kinds.erasure.dossier import Dossier
from remediation_defs.kinds.erasure.doubts import Doubts
from remediation_defs.kinds.erasure.estate import Estate
from remediation_defs.kinds.erasure.explore import Explorer
from remediation_defs.kinds.erasure.labels import read_labels
from remediation_defs.kinds.erasure.outline import read_outline
from remediation_defs.kinds.erasure.search import Searcher
from remediation_defs.kinds.erasure.subject import is_loose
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


def bare_atlas(estate: Estate, anchor: str) -> Atlas:
    """Only the anchor's own column is known to hold anything."""
    key, name = estate.spot(anchor)
    table = estate.everything[key]
    if table.form not in (Form.RAW, Form.SEED, Form.FILE):
        raise BadInput(
            "anchor_is_derived",
            f"{table.name} is built from other tables, so erasing there would not last.",
            "Give the column of the source table or seed that it reads.",
        )
    identity = f"{table.name}.{name}"
    holder = Holder(column=name, identity=identity, role=Role.OWNS, evidence="the anchor")
    tables = estate.scope(key) | {key: table.model_copy(update={"holders": (holder,)})}
    return Atlas(
        dialect=estate.dialect,
        anchor=(key, name),
        subject=identity,
        address=False,
        tables=tables,
        personal=(identity,),
    )


def start_atlas(estate: Estate, anchor: str, known: Identifiers) -> Atlas:
    atlas = bare_atlas(estate, anchor)
    return atlas.model_copy(update={"address": any(map(is_loose, known[atlas.subject]))})


def compile_impact(
    bench: Bench, start: Atlas, known: Identifiers, searcher: Searcher, also: Collection[Relation]
) -> tuple[Impact, Identifiers]:
    """`also` are the tables in which an earlier case found the subject."""
    estate, flows = bench.estate, bench.flows()
    estate.services.progress("Following the subject's identifiers through the warehouse")
    labels = read_labels(estate, start.tables)
    explorer = Explorer(estate, start, known, flows, labels, searcher)
    atlas, values, sweep = explorer.explore()
    roots = _roots(estate, atlas, also)
    outline = read_outline(estate, atlas.tables, labels, roots)
    doubts = Doubts(searcher, atlas, values)
    judge = Judge(estate, atlas, labels, sweep, explorer.unfollowed, outline.lineage, doubts)
    dossier = Dossier(
        atlas=atlas,
        assets=judge.assets(),
        roots=tuple(roots),
        facts=tuple(sorted(outline.facts)),
        changed=tuple(judge.changed),
        rebuilt=tuple(judge.rebuilt),
    )
    anchor, count = atlas.tables[atlas.anchor[0]], sweep.hits.get(atlas.anchor[0], {})
    guess = relation_urn(estate.dialect, anchor.relation, estate.services.settings.catalog)
    untraced = ", ".join(atlas.tables[key].name for key in judge.rebuilt if key not in flows)
    spots = [f"The SQL of {untraced} could not be followed, so columns were matched by name."]
    impact = Impact(
        roots=labels[anchor.key].urns or (guess,),
        consumers=tuple(asset.consumer for asset in dossier.assets),
        commits={project.repository: project.commit for project in estate.projects},
        fingerprint=digest_of(dossier.facts),
        blind_spots=(*_BLIND_SPOTS, *spots * bool(untraced), *outline.lineage.blind_spots),
        notes=_notes(atlas, count.get(atlas.anchor[1], 0)),
        data=dossier.model_dump(mode="json"),
    )
    return impact, values


def _roots(estate: Estate, atlas: Atlas, also: Collection[Relation]) -> list[Relation]:
    """Where lineage is walked from: what is reached, and not built from something reached."""
    tables = atlas.tables
    found = {k: 0 for k, t in tables.items() if t.holders or t.texts or t.relation in also}
    reached = distances(found, estate.reads).keys()
    return sorted(
        table.relation
        for key, table in tables.items()
        if key in reached
        and not (table.form in (Form.MODEL, Form.HISTORY) and estate.reads[key] & reached)
    )


def _notes(atlas: Atlas, matches: int) -> tuple[str, ...]:
    schemas = ", ".join(sorted({table.relation.schema for table in atlas.tables.values()}))
    notes = [f"Schemas searched: {schemas}. erasure.schemas adds more."]
    if matches != 1:
        notes.append(f"{matches or 'No'} rows of {atlas.subject} match the subject.")
    return tuple(notes)
