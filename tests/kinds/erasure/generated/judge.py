"""Compares a table after the script with what the generator knows. It imports no product code."""

from dataclasses import dataclass, field

from tests.kinds.erasure.generated.population import Person, Row
from tests.kinds.erasure.generated.warehouse import Stored

DELETED = "another's row was deleted"
CHANGED = "another's row was changed"
STAYS = "the subject's row stays without a hold"
MENTIONED = "a mention of the subject stays without a hold"


@dataclass(frozen=True)
class Fault:
    kind: str
    table: str
    detail: str


@dataclass
class Judgement:
    subject_rows: int
    erased_rows: int = 0
    faults: list[Fault] = field(default_factory=list)


def judge(table: Stored, found: list[tuple], subject: Person, *, held: bool) -> Judgement:
    left = [dict(zip(table.columns, map(_text, row), strict=True)) for row in found]
    others = [row for row in table.rows if row.owners != {subject}]
    result = Judgement(subject_rows=len(table.rows) - len(others))

    def fault(kind, detail):
        result.faults.append(Fault(kind, table.name, detail))

    for row in others:
        before = {role: _text(row.values[role]) for role in table.columns}
        after = next((each for each in left if _is_intact(row, before, each, subject)), None)
        if after is not None:
            if not held and _still_mentions(row, before, after, subject):
                fault(MENTIONED, str(before))
        elif after := _same_identity(table, before, left):
            fault(CHANGED, f"{before} became {after}")
        else:
            fault(DELETED, str(before))
            continue
        left.remove(after)
    # What no other row accounts for is the subject's, even if some of its columns were cleared.
    result.erased_rows = result.subject_rows - len(left)
    for after in [] if held else left:
        fault(STAYS, str(after))
    return result


def _is_intact(row: Row, before, after, subject):
    for role, value in before.items():
        allowed = {value}
        if (mention := row.mentions.get(role)) and mention.person is subject:
            allowed |= {None, "erased", value.replace(mention.text, "erased")}
        if after[role] not in allowed:
            return False
    return True


def _still_mentions(row: Row, before, after, subject):
    """A former address is left out: only rows that may themselves be held can reveal it."""
    return any(
        mention.person is subject and mention.text != subject.former_email
        for role, mention in row.mentions.items()
        if after[role] == before[role]
    )


def _same_identity(table: Stored, before, rows):
    roles = [role for role in table.table.identity if role in table.columns]
    same = (row for row in rows if roles and all(row[role] == before[role] for role in roles))
    return next(same, None)


def _text(value):
    return None if value is None else str(value)
