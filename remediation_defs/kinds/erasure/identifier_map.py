"""The map of a case: which columns of which tables hold which identity. It holds no value."""

import re
from collections.abc import Iterable, Mapping
from enum import StrEnum

from remediation_defs.model.relation import Relation
from remediation_defs.model.values import Value

Identifiers = dict[str, list[str]]  # the subject's values, by identity. Secret.
ColumnRef = tuple[str, str]  # a table's key, and one of its columns

VERSION = 2
# Identities that no column is named after.
OWN_ADDRESSES = "the subject's other addresses"
SPELLINGS = "the subject as the anchor spells it"
NEARBY_ADDRESSES = "addresses in the subject's rows"  # which may be other people's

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
    KEPT = "kept"  # a key of a row of the subject's that stays, because it is anonymised


class Confidence(StrEnum):
    HIGH = "high"  # declared, or traced through SQL
    MEDIUM = "medium"  # inferred from a join, a name or the data
    LOW = "low"  # only table-level lineage


class IdentifierColumn(Value):
    """A column that holds an identity, with all that must be true for a value in it to count."""

    column: str
    identity: str  # named after the column where it starts
    role: Role
    evidence: str
    confidence: Confidence = Confidence.HIGH
    resolved: bool = False  # its values are looked up in this very table
    also: tuple[str, ...] = ()  # the other columns of a compound key
    where: tuple[str, ...] = ()  # SQL conditions on the row, such as "owner_type" = 'customer'
    via: str = ""  # the key of the table that leads here

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column, *self.also)

    @property
    def label(self) -> str:
        key = f"({', '.join(self.columns)})" if self.also else self.column
        return f"{key} where {' and '.join(self.where)}" if self.where else key


class Link(Value):
    """How a child's rows refer to a parent's, with every condition that the SQL puts on it."""

    child: str
    parent: str
    pairs: tuple[tuple[str, str], ...]  # the child's column and the parent's
    evidence: str
    key: int = 0  # the pair that is the key itself, and not its tenant
    declared: bool = True
    enforced: bool = False  # it is a foreign key
    clears: bool = False  # the child outlives its parent
    child_sql: str = ""  # the key on either side, where it is computed
    parent_sql: str = ""
    child_filter: tuple[str, ...] = ()
    parent_filter: tuple[str, ...] = ()
    type_column: str = ""  # of the child's filter: it says which table the key refers to
    rivals: tuple[ColumnRef, ...] = ()  # other keys that the same join could mean
    doubt: str = ""  # why a statement cannot follow it

    @property
    def ordered(self) -> list[tuple[str, str]]:
        """The key first, then the rest in an order that every link to this parent shares."""
        rest = (pair for pair in self.pairs if pair != self.pairs[self.key])
        return [self.pairs[self.key], *sorted(rest, key=lambda pair: pair[::-1])]

    @property
    def child_columns(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.ordered)

    @property
    def parent_columns(self) -> tuple[str, ...]:
        return tuple(name for _, name in self.ordered)

    @property
    def child_key(self) -> str:
        return self.pairs[self.key][0]

    @property
    def parent_key(self) -> str:
        return self.pairs[self.key][1]


class Table(Value):
    relation: Relation
    columns: dict[str, str]  # name -> type
    form: Form = Form.RAW
    node: str = ""  # its key in the dbt graph, which as a rule is its unique ID
    snapshot: bool = False
    filtered: bool = False  # by row-level security, so that a search of it proves nothing
    source: str = ""  # for a file, the FROM expression that reads it
    required: tuple[str, ...] = ()  # NOT NULL columns
    references: dict[str, tuple[str, ...]] = {}  # foreign keys: column -> keys of its parents
    holders: tuple[IdentifierColumn, ...] = ()
    texts: tuple[str, ...] = ()  # other columns in which the search found the subject
    anonymise: tuple[str, ...] | None = None  # the personal columns, if the subject's rows stay
    placeholders: dict[str, str] = {}  # by column: what a cleared value becomes, if not NULL
    sums: dict[str, tuple[str, ...]] = {}  # a column that is a SUM -> the stored tables it adds up

    @property
    def key(self) -> str:
        return key_of(self.relation)

    @property
    def name(self) -> str:
        return f"{self.relation.schema}.{self.relation.name}"

    @property
    def parents(self) -> set[str]:
        """The keys of the tables that its foreign keys refer to."""
        return {parent for each in self.references.values() for parent in each}

    @property
    def is_involved(self) -> bool:
        """Whether any column holds an identity, or has the subject within its text."""
        return bool(self.holders or self.texts)

    @property
    def owners(self) -> tuple[IdentifierColumn, ...]:
        return tuple(holder for holder in self.holders if holder.role is Role.OWNS)

    @property
    def mentions(self) -> tuple[IdentifierColumn, ...]:
        return tuple(h for h in self.holders if h.role in (Role.JOINED, Role.MENTIONS))

    @property
    def claims(self) -> tuple[IdentifierColumn, ...]:
        """Those that make a row the subject's, whether it goes or stays."""
        return tuple(h for h in self.holders if h.role in (Role.OWNS, Role.KEPT))

    @property
    def leading(self) -> tuple[IdentifierColumn, ...]:
        """Those that lead here from elsewhere. Rows that go and rows that stay are not mixed."""
        return tuple(holder for holder in self.deleted_by or self.claims if not holder.resolved)

    @property
    def deletes(self) -> bool:
        return bool(self.owners) and self.anonymise is None

    @property
    def deleted_by(self) -> tuple[IdentifierColumn, ...]:
        """Those by which the script deletes a row."""
        return self.owners if self.deletes else ()

    @property
    def cleared(self) -> tuple[str, ...]:
        """What anonymising clears in the subject's rows: personal columns, and the link."""
        if self.anonymise is None or not self.claims:
            return ()
        return tuple(dict.fromkeys((*(holder.column for holder in self.owners), *self.anonymise)))

    @property
    def masked(self) -> set[str]:
        """Every column that an UPDATE may change."""
        return {*self.texts, *self.cleared, *(holder.column for holder in self.mentions)}

    def with_holders(self, holders: Iterable[IdentifierColumn]) -> "Table":
        return self.model_copy(update={"holders": tuple(holders)})

    @property
    def stores_rows(self) -> bool:
        """Whether only a statement can take the subject out of it."""
        return self.form in (Form.RAW, Form.SEED, Form.HISTORY)

    @property
    def is_source(self) -> bool:
        """Whether its rows are loaded, and not built from other tables."""
        return self.form in (Form.RAW, Form.SEED, Form.FILE)

    @property
    def is_stored(self) -> bool:
        """Whether it has rows of its own, in the warehouse or outside, which no rebuild clears."""
        return self.stores_rows or self.form is Form.FILE

    @property
    def is_view(self) -> bool:
        """Whether it is a view, materialized or not, that dbt does not build."""
        return self.form in (Form.VIEW, Form.MATERIALIZED)

    def holder(self, column: str) -> IdentifierColumn | None:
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
    also: tuple[str, ...] = ()  # the other columns of a compound key
    where: tuple[str, ...] = ()  # SQL conditions: other rows count neither as its nor as others'
    addresses: bool = False  # it keeps only email addresses that nobody else in the anchor has


class IdentifierMap(Value):
    dialect: str
    anchor: ColumnRef
    subject: str  # the identity that the request names
    address: bool  # the subject is an email address or a phone number, so its spelling may vary
    tables: dict[str, Table]  # all that is searched
    lookups: tuple[Lookup, ...] = ()
    personal: tuple[str, ...] = ()  # identities that stand for the person, not for a child row
    links: tuple[Link, ...] = ()  # around the subject's tables, whether they are followed or not
    unsearched: tuple[str, ...] = ()  # schemas
    tagged: bool = False  # ann+tag@ is ann@, since nobody else in the anchor has such an address
    version: int = 1  # a plan of version 1 knows no hashes or phone forms, and had no audit

    @property
    def anchor_table(self) -> Table:
        return self.tables[self.anchor[0]]

    def with_tables(self, tables: Mapping[str, Table]) -> "IdentifierMap":
        return self.model_copy(update={"tables": dict(tables)})

    def path(self, key: str) -> str:
        """The columns that lead from the anchor to a table."""
        steps: dict[str, str] = {}
        while key in self.tables and key not in steps:
            table = self.tables[key]
            first = next(iter(table.leading or table.holders), None)
            steps[key] = f"{table.name}.{first.label}" if first else table.name
            key = first.via if first and key != self.anchor[0] else ""
        start = [] if self.anchor[0] in steps else ["the search"]
        return " -> ".join((*start, *reversed(steps.values())))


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


def is_temporal(kind: str) -> bool:
    return bool(re.match("date|time|interval", kind, re.IGNORECASE))


def is_number(kind: str) -> bool:
    is_integer = re.fullmatch(r"u?(tiny|small|big|huge)?int(eger)?", kind, re.IGNORECASE)
    return bool(is_integer) or (is_fractional(kind) and not kind.endswith("]"))
