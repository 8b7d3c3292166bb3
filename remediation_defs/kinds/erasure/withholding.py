"""Takes out of a plan what the rehearsal showed to be doubtful or impossible, and holds it."""

from collections.abc import Mapping

from remediation_defs.impact.ordering import reachable
from remediation_defs.kinds.erasure.blockers import blocker, kept_for_children
from remediation_defs.kinds.erasure.erasure_plan import Action, Blocker, ErasurePlan
from remediation_defs.kinds.erasure.identifier_map import Table


def without_doubtful(planned: ErasurePlan, objections: Mapping[str, str]) -> ErasurePlan:
    """If these rows may not be the subject's, nor may anything that was reached through them."""
    id_map, tables = planned.id_map, dict(planned.id_map.tables)
    through = {key: {h.via for h in table.leading if h.via} for key, table in tables.items()}
    through[id_map.anchor[0]] = set()
    reached = reachable(objections, through)
    if id_map.anchor[0] in objections:  # then any identifier may be another person's
        reached = set(tables)
    held = {key: blocker("other_people", cause) for key, cause in objections.items()}
    names = ", ".join(sorted(tables[key].name for key in objections))
    for key in reached & set(planned.changed) - held.keys():
        held[key] = blocker("other_people", f"It is reached through {names}, which is held.")
    doubtful = {each.identity for each in id_map.lookups if each.table in reached}
    doubtful -= set(id_map.personal)
    for key, table in tables.items():
        dropped = [holder for holder in table.mentions if holder.identity in doubtful]
        tables[key] = table.with_holders(h for h in table.holders if h not in dropped)
    return _holding(planned, tables, held, {key: _named(tables[key]) for key in held}, held)


def without_statement(planned: ErasurePlan, key: str, masks: str, cause: str) -> ErasurePlan:
    """A mask that fails costs only its own column. Any other statement costs its table."""
    tables, held = dict(planned.id_map.tables), {key: blocker("statement_failed", cause)}
    table = tables[key]
    if masks not in table.masked - set(table.cleared):
        return _holding(planned, tables, held, {key: _named(table)}, held)
    holders = tuple(h for h in table.holders if h.column != masks or h not in table.mentions)
    texts = tuple(name for name in table.texts if name != masks)
    tables[key] = table.model_copy(update={"holders": holders, "texts": texts})
    return _holding(planned, tables, held, {key: [masks]}, {})


def _holding(
    planned: ErasurePlan,
    tables: Mapping[str, Table],
    held: Mapping[str, Blocker],
    staying: Mapping[str, list[str]],
    spared: Mapping[str, Blocker],
) -> ErasurePlan:
    untouched = (tables.keys() - set(planned.changed)) | spared.keys()
    parents = kept_for_children(tables, staying, untouched)
    assets = []
    for asset in planned.assets:
        if stop := parents.get(asset.table) or held.get(asset.table):
            action = Action.MANUAL if asset.table in spared else asset.action
            action = Action.RETAIN if asset.table in parents else action
            asset = asset.blocked(stop, kept=True).model_copy(update={"action": action})
        assets.append(asset)
    changed = tuple(key for key in planned.changed if key not in {*spared, *parents})
    id_map = planned.id_map.with_tables(tables)
    return planned.model_copy(
        update={"id_map": id_map, "assets": tuple(assets), "changed": changed}
    )


def _named(table: Table) -> list[str]:
    return [holder.column for holder in table.holders]
