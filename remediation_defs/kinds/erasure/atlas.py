"""The map of a case: which columns of which tables hold which identity. It holds no value."""

import re
from enum import StrEnum

from remediation_defs.model.relation import Relation
from remediation_defs.model.values import Value

Identifiers = dict[str, list[str]]  # the subject's values, by identity. Secret.
Spot = tuple[str, str]  # a table's key, and one of its columns

_NOT_TEXT = re.compile(
    r"(u?(tiny|small|big|huge)?int(eger)?|numeric|decimal|real|float|double( precision)?|money"
    r"|boolean|bit|bytea|date|time(stamp)?(_\w+)?|interval)"
    r"(\([\d, ]+\))?( with(out)? time zone)?(\[\d*\])*",
    re.IGNORECASE,
)
_PLAIN_TEXT = re.compile(r"(text|varchar|citext|character( varying)?)(\(\d+\))?", re.IGNORECASE)
_FRACTIONAL = re.compile(r"numeric|decimal|real|float|double", re.IGNORECASE)


class Form(StrEnum):
    RAW = "raw"  # a table that dbt does not build
    SEED = "seed"
    HISTORY = "history"  # a snapshot or an incremental model, which keeps deleted rows
    MODEL = "model"  # dbt builds it from nothing each time
    VIEW = "view"  # not dbt's
    MATERIALIZED = "materialized_view"  # not dbt's
    FILE = "file"  # a source that reads files, or another server


class Role(StrEnum):
    OWNS = "owns"  # a row with the subject here is the subject's
    JOINED = "joined"  # copied from a row of the subject's into a row that may be another's
    MENTIONS = "mentions"


class Confidence(StrEnum):
    HIGH = "high"  # declared, or traced through SQL
    MEDIUM = "medium"  # inferred from a join, a name or the data
    LOW = "low"  # only table-level lineage


class Holder(Value):
    column: str
    identity: str  # named after the column where it starts
    role: Role
    evidence: str
    confidence: Confidence = Confidence.HIGH
    resolved: bool = False  # its values are looked up in this very table


class Table(Value):
    relation: Relation
    columns: dict[str, str]  # name -> type
    form: Form = Form.RAW
    node: str = ""  # dbt's unique ID
    snapshot: bool = False
    filtered: bool = False  # by row-level security, so that a search of it proves nothing
    source: str = ""  # for a file, the FROM expression that reads it
    required: tuple[str, ...] = ()  # NOT NULL columns
    references: dict[str, tuple[str, ...]] = {}  # foreign keys: column -> keys of its parents
    holders: tuple[Holder, ...] = ()
    texts: tuple[str, ...] = ()  # other columns in which the search found the subject

    @property
    def key(self) -> str:
        return key_of(self.relation)

    @property
    def name(self) -> str:
        return f"{self.relation.schema}.{self.relation.name}"

    @property
    def owners(self) -> tuple[Holder, ...]:
        return tuple(holder for holder in self.holders if holder.role is Role.OWNS)

    @property
    def mentions(self) -> tuple[Holder, ...]:
        return tuple(holder for holder in self.holders if holder.role is not Role.OWNS)

    @property
    def stores_rows(self) -> bool:
        """Whether only a statement can take the subject out of it."""
        return self.form in (Form.RAW, Form.SEED, Form.HISTORY)

    def holder(self, column: str) -> Holder | None:
        return next((holder for holder in self.holders if holder.column == column), None)

    def spelled(self, column: str) -> str:
        """A column as the database stores it, or nothing."""
        if column in self.columns:
            return column
        return next((c for c in self.columns if c.lower() == column.strip('"').lower()), "")


class Lookup(Value):
    """Values of an identity: an expression on the subject's rows, less what others have too."""

    identity: str
    table: str
    expression: str  # SQL over the table's columns
    anchored: str = ""  # for former values: the anchor's column, whose other rows are left alone


class Atlas(Value):
    dialect: str
    anchor: Spot
    subject: str  # the identity that the request names
    address: bool  # the subject is an email address or a phone number, so its spelling may vary
    tables: dict[str, Table]  # all that is searched
    lookups: tuple[Lookup, ...] = ()
    personal: tuple[str, ...] = ()  # identities that stand for the person, not for a child row


def key_of(relation: Relation) -> str:
    return relation.sql


def is_text(kind: str) -> bool:
    """JSON, lists, structs and UUIDs count: they are searched as text."""
    return not _NOT_TEXT.fullmatch(kind)


def is_plain_text(kind: str) -> bool:
    return bool(_PLAIN_TEXT.fullmatch(kind))


def is_fractional(kind: str) -> bool:
    return bool(_FRACTIONAL.match(kind))


def can_identify(kind: str) -> bool:
    return not re.match("bool|date|time|interval", kind, re.IGNORECASE)
