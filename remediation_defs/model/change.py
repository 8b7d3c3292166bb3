"""The body of a schema-change request."""

from enum import StrEnum

from remediation_defs.model.values import Value


class Action(StrEnum):
    RENAME = "rename"
    RETYPE = "retype"
    DROP = "drop"
    RENAME_TABLE = "rename_table"


class Strategy(StrEnum):
    CONTAIN = "contain"  # every model keeps its output names
    PROPAGATE = "propagate"  # the new name flows downstream, up to stored history


class Change(Value):
    """One change. The changes of a request happen at once, and all use today's names."""

    action: Action
    relation: str  # as typed; `database.schema.table` once the request is resolved
    column: str = ""
    to: str = ""  # the new name, or the new type
    using: str = ""  # a retype's own conversion expression
    old_type: str = ""  # known to a sensor, when the warehouse no longer shows it
    guessed: bool = False  # a rename inferred from a drop and an add
    candidates: tuple[str, ...] = ()  # added columns that a dropped one may have become

    def __str__(self) -> str:
        subject = ".".join(filter(None, (self.relation, self.column)))
        return f"{self.action.replace('_', ' ')} {subject}" + (f" to {self.to}" if self.to else "")


class SchemaChange(Value):
    changes: tuple[Change, ...]
    strategy: Strategy = Strategy.CONTAIN
    tolerance: float = 0.0  # how far a number may move in a retype
    producer_pr: str = ""
    detected: bool = False  # a sensor saw it: the warehouse has already changed
