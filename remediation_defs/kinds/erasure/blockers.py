"""Why an asset waits for a person, and what that person can do."""

from collections.abc import Collection, Iterable, Mapping

from remediation_defs.kinds.erasure.erasure_plan import Blocker
from remediation_defs.kinds.erasure.identifier_map import Table

_DECIDE = "then decide `handled`"
_NEXT_STEPS = {
    "legal_hold": "Have its owner confirm the hold, and decide `handled`.",
    "kept_for_child": f"Clear what you can of these rows by hand, {_DECIDE}.",
    "reads_kept_rows": f"Filter the subject out of it or accept the copy, {_DECIDE}.",
    "set_manual": f"Have its owner remove the subject, {_DECIDE}.",
    "outside_the_warehouse": f"Have its owner remove the subject from the source, {_DECIDE}.",
    "unreadable": f"Grant read access and plan again, or have its owner search it, {_DECIDE}.",
    "seed_file": f"Remove the rows from the CSV file, and from git's history, {_DECIDE}.",
    "unreachable_personal_data": "Link it under erasure.links and plan again, or have its owner "
    f"search it, {_DECIDE} or `not_affected`.",
    "link_not_followed": "Declare the link in full and plan again, or act on those rows by hand, "
    f"{_DECIDE} or `not_affected`.",
    "other_people": f"Remove by hand what is the subject's alone, {_DECIDE}. Or list the linking "
    "column under erasure.mask if the rows are other people's, or under erasure.links if only its "
    "name is in doubt, and plan again.",
    "statement_failed": "Give the column a value under erasure.placeholders and plan again, or "
    f"change those rows by hand, {_DECIDE}.",
    "kept_personal_data": "List it and its personal columns under erasure.anonymise and plan "
    f"again, or act by hand, {_DECIDE} or `not_affected`.",
    "totals_move": f"Make the model keep rows without a person, or accept the change, {_DECIDE}.",
    "possible_link": "Add it to erasure.links and plan again, or decide `not_affected`.",
    "possible_match": f"Look at those rows, {_DECIDE} or `not_affected`.",
    "shared_rows": f"Check what else these rows say of the subject, {_DECIDE}.",
    "no_identifier": f"Refresh it in full, or confirm that it holds only totals, {_DECIDE}.",
    "build_failed": f"Mend it and plan again, or rebuild it yourself, {_DECIDE}.",
    "changes_others": f"Check that the model means to drop those rows, {_DECIDE}.",
    "bi_extract": f"Have its owner refresh any extract or cache, {_DECIDE}.",
    "ml_feature": f"Have its owner remove the subject from the feature store, {_DECIDE}.",
    "ml_model": f"Have its owner judge whether to retrain it, {_DECIDE}.",
    "export": f"Have its owner remove the subject from it, {_DECIDE}.",
}


def blocker(code: str, cause: str) -> Blocker:
    return Blocker(code=code, cause=cause, next_step=_NEXT_STEPS[code])


def joined(blockers: Iterable[Blocker | None]) -> Blocker | None:
    """Under the first one's code. One decision answers them all, so none may go unsaid."""
    found = list(filter(None, blockers))
    cause = " ".join(each.cause for each in found)
    return blocker(found[0].code, cause) if found else None


def kept_for_children(
    tables: Mapping[str, Table], staying: Mapping[str, Collection[str]], spared: Collection[str]
) -> dict[str, Blocker]:
    """A foreign key would refuse the parent's deletion, or pass it on to the rows that stay.

    `staying` has the columns in which the subject stays, by table.
    """
    found: dict[str, Blocker] = {}
    for key in (waiting := list(staying)):
        names = staying.get(key) or [holder.column for holder in tables[key].holders]
        for parent in (p for name in names for p in tables[key].references.get(name, ())):
            if parent not in {*spared, *found} and parent in tables and tables[parent].deletes:
                cause = f"Rows that stay in {tables[key].name} have a foreign key to it."
                found[parent] = blocker("kept_for_child", cause)
                waiting.append(parent)
    return found
