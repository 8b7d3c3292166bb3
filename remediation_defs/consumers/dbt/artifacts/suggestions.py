"""Edits that bind as the SQL does today. Nothing has run them, so they are only ever shown."""

from dataclasses import dataclass, replace

from remediation_defs.model.edit import Edit, apply_edits
from remediation_defs.repair.search import repair_sql
from remediation_defs.sql.bind import bind
from remediation_defs.sql.rewrite import Style, edit_names
from remediation_defs.sql.schemas import Schemas
from resources.engines.registry import engine_for

# A catalog gives these without their precision and scale, so a cast to them would round.
_IMPRECISE = ("number", "decimal")


@dataclass(frozen=True)
class Suggestion:
    rewrites: tuple[Edit, ...]
    outputs: dict[str, str | None]  # the output columns that are then renamed, or gone


def suggest(text: str, schemas: Schemas, *, propagate: bool) -> Suggestion | None:
    binding = bind(text, schemas)
    read = [schemas.diffs[r.key] for r in binding.reads if r.key in schemas.diffs]
    if any(c.name in s.retyped and c.type.lower() in _IMPRECISE for s in read for c in s.columns):
        return None
    if propagate and not any(diff.retyped or diff.dropped for diff in read):
        rewrites = edit_names(binding, schemas, Style(restores=lambda token: False))
        after = bind(apply_edits(text, rewrites), schemas, after=True)
        names = [output.name for output in after.outputs]
        if after.form == binding.form and len(set(map(schemas.fold, names))) == len(names):
            pairs = zip((output.name for output in binding.outputs), names, strict=True)
            renamed: dict[str, str | None] = {old: new for old, new in pairs if old != new}
            return Suggestion(tuple(_spelled(each, schemas) for each in rewrites), renamed)
    repair = repair_sql(text, schemas, cast=True, may_remove=True)
    if repair.rewrites is None:
        return None
    gone = dict.fromkeys(output.name for output in binding.outputs if output.gone)
    return Suggestion(tuple(_spelled(each, schemas) for each in repair.rewrites), gone)


def _spelled(rewrite: Edit, schemas: Schemas) -> Edit:
    columns = {column.name for diff in schemas.diffs.values() for column in diff.columns}
    return replace(rewrite, text=engine_for(schemas.dialect).respell(rewrite.text, columns))
