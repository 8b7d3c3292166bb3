"""What the names of tables and columns suggest, in any naming style.

A name never starts a deletion. It decides between readings of a link, and when to ask a person.
"""

import re
from collections.abc import Iterable
from functools import cache

from remediation_defs.kinds.erasure.identifier_map import Form, Table


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_KEY = _set("id key uuid guid no nr num number ref fk pk sk code")
_LAYER = _set("raw src stg dim fct tbl t base all")
_TYPE = _set("type kind class table model entity")
_ANY_TARGET = _set(
    "owner object entity subject target parent ref reference resource record item actor party "
    "related foreign source linked"
)
_TENANT = _set(
    "tenant region org organisation organization workspace shop store site brand market realm "
    "instance shard system source"
)
_LOOKUP = _TENANT | _set(
    "country city plan tier segment currency language status type category product channel "
    "campaign warehouse branch calendar date"
)
_LIFECYCLE = _set(
    "status deleted active archived cancelled canceled current latest test valid enabled paid "
    "refunded returned completed void voided"
)
_MEASURE = _set("amount total price quantity qty revenue cost value cents balance score count")
_ROLE = _set(
    "referrer referred referral referer inviter sponsor manager supervisor assignee assigned "
    "approver reviewer agent rep contact editor moderator cc bcc gift emergency guarantor "
    "beneficiary spouse admin"
)
_POSSIBLE_ROLE = _set(
    "owner doctor physician nurse therapist clinician practitioner provider teacher tutor "
    "instructor coach trainer mentor advisor adviser consultant lawyer broker recruiter "
    "interviewer driver courier technician engineer operator cashier clerk staff employee "
    "salesperson seller host organiser organizer handler inspector creator lead"
)
_PERSON = _set(
    "user customer member client person author writer commenter poster sender buyer guest "
    "requester participant attendee"
)
_COPY = _set("archive archived backup bak bkp copy old deleted history hist legacy tmp temp v")
_BETWEEN_TWO = _set("referral invite invitation friendship invitee referee receiver friend")
_OWN_DEED = _set("placed ordered bought purchased booked paid made written authored posted")
_PHONE = _set("phone mobile tel telephone msisdn cell landline fax sms")
_PERSONAL = _PHONE | _set(
    "email mail address street postcode postal zip ip birth birthday dob surname firstname "
    "lastname fullname ssn passport iban household profile latitude longitude"
)
_OF_A_PERSON = _set("first last full given family display ship shipping billing customer user")
_FORMER = _set("old new previous prev former prior alt alternate alternative secondary backup")
_HISTORY = _set("change history alias")


@cache
def words(name: str) -> tuple[str, ...]:
    """`CustomerIDs`, `customer_id` and `Customer Id` all give customer and id."""
    parts = re.findall(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[^\W\dA-Z_]+|[A-Z]|\d+", name)
    return tuple(_singular(part.lower()) for part in parts)


def stem(column: str) -> str:
    """What a key column is the key of: `customer` for `FK_Customer` and for `customerid`."""
    parts = [word for word in words(column) if word not in _KEY]
    if len(words(column)) == 1 and parts:
        return re.sub(r"(?<=.{4})(?:uuid|id|key)$", "", parts[0])
    return "".join(parts)


def is_key_like(column: str) -> bool:
    return stem(column) != "".join(words(column))


def names_table(text: str, table: Table) -> bool:
    """Whether a column or a value is called after the table, as `cust_id` is after `customers`."""
    own, name = stem(text), [w for w in words(table.relation.name) if w not in _LAYER]
    if not (own and name):
        return False
    shortened = len(own) >= 4 and name[-1].startswith(own)
    return shortened or own == "".join(name) or name[-1] in (own, *words(text))


def is_own_key(column: str, table: Table) -> bool:
    """`id`, or `order_id` in `orders`. Not `parent_order_id`."""
    if words(column) in (("id",), ("uuid",), ("guid",), ("pk",)):
        return True
    name = "".join(words(table.relation.name))
    return is_key_like(column) and len(own := stem(column)) > 2 and name.endswith(own)


def is_role(column: str, parent: Table) -> bool:
    """Whether it names someone who had a part in the row, as `referred_by` does."""
    parts = set(words(column)) - set(words(parent.relation.name))
    if parts == {"contact", "email"}:  # as a rule, the address of the row's own person
        return False
    return bool(parts & _ROLE) or ("by" in parts and not parts & _OWN_DEED)


def may_be_role(column: str, table: Table, parent: Table) -> bool:
    """Whether the row may be another's or the firm's, as a visit is not its doctor's."""
    named = {*words(parent.relation.name), *words(table.relation.name)}
    return bool(_POSSIBLE_ROLE & set(words(column)) - named)


def may_refer_to_person(column: str, anchor: Table, tables: Iterable[Table]) -> bool:
    """As `author_id` may, unless authors have a table of their own."""
    if stem(column) not in _PERSON:
        return is_key_like(column) and names_table(column, anchor)
    others = (each for each in tables if each.form is Form.RAW and each.key != anchor.key)
    named = any(words(each.relation.name) == (stem(column),) for each in others)
    return names_table(column, anchor) or not named


def is_copy_of(table: Table, source: Table) -> bool:
    """As `users_archive` and `users_2024` are of `users`."""
    own, theirs = set(words(table.relation.name)), set(words(source.relation.name))
    return theirs < own and all(word in _COPY or word.isdigit() for word in own - theirs)


def is_given_name(column: str) -> bool:
    return "".join(words(column)) in ("name", "firstname", "givenname", "forename", "fullname")


def is_between_two(column: str, table: Table) -> bool:
    """Whether the row is as much one person's as the other's, as a referral is."""
    return bool(_BETWEEN_TWO & {*words(column), *words(table.relation.name)})


def type_columns(key: str, table: Table, parent: Table) -> list[str]:
    """Those that may say which table a key refers to, as `owner_type` does for `owner_id`."""
    if names_table(key, parent) or not (own := stem(key)):
        return []
    is_generic = own in _ANY_TARGET or own.endswith("able")
    typed = [name for name in table.columns if name != key and _TYPE & set(words(name))]
    paired = [name for name in typed if stem(name).startswith(own)]
    return paired or (typed if is_generic else [])


def is_tenant(column: str) -> bool:
    return bool(_TENANT & set(words(column)))


def is_type(column: str) -> bool:
    return bool(_TYPE & set(words(column)))


def is_lookup(name: str) -> bool:
    """Whether a table, or the key of one, is reference data such as countries or plans."""
    return bool(_LOOKUP & set([word for word in words(name) if word not in _KEY][-1:]))


def is_lifecycle(column: str) -> bool:
    return bool(_LIFECYCLE & set(words(column)))


def is_measure(column: str) -> bool:
    return bool(_MEASURE & set(words(column)))


def is_phone_column(column: str) -> bool:
    return bool(_PHONE & set(words(column)))


def may_hold_phone(column: str) -> bool:
    return is_phone_column(column) or bool({"number", "caller", "callee"} & set(words(column)))


def is_personal(name: str) -> bool:
    parts = set(words(name))
    return bool(parts & _PERSONAL or ("name" in parts and parts & _OF_A_PERSON))


def personal_columns(names: Iterable[str]) -> list[str]:
    return [name for name in names if is_personal(name) and not is_key_like(name)]


def records_own_address(column: str, table: Table) -> bool:
    """Whether an address here is one that the row's person has or had, as in `old_email`."""
    name = words(table.relation.name)
    lists_them = bool(_HISTORY & set(name)) or (len(name) > 1 and name[-1] == "address")
    return bool(_FORMER & set(words(column))) or (lists_them and is_plain_address(column))


def is_plain_address(column: str) -> bool:
    return set(words(column)) <= {"email", "mail", "e", "address"}


def _singular(word: str) -> str:
    if word == "people":
        return "person"
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("sses", "uses", "ches", "xes", "liases")) and not word.endswith("ouses"):
        return word[:-2]
    return word if word.endswith(("ss", "us", "alias", "sms")) else word.removesuffix("s") or word
