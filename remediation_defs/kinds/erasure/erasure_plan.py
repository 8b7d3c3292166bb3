"""What a case keeps between its stages. None of it is secret."""

from enum import StrEnum

from pydantic import Field

from remediation_defs.kinds.erasure.identifier_map import Confidence, IdentifierMap
from remediation_defs.model.consumer import Consumer, Finding, Proof, Verdict
from remediation_defs.model.relation import Relation
from remediation_defs.model.values import Value


class Case(Value):
    """A request's body."""

    anchor: str  # RELATION.COLUMN, in full
    handle: str  # random; names the subject's entry in the vault
    follows: str = ""  # the earlier case for the same subject


class Action(StrEnum):
    DELETE = "delete"
    MASK = "mask"
    ANONYMISE = "anonymise"
    REBUILD = "rebuild"
    RETAIN = "retain"
    MANUAL = "manual"
    NONE = "none"


class Blocker(Value):
    code: str
    cause: str
    next_step: str


class Asset(Value):
    consumer: Consumer
    table: str = ""  # its key in the identifier map
    action: Action
    evidence: tuple[str, ...]
    confidence: Confidence
    blocker: Blocker | None = None
    kept: bool = False  # the subject stays here, or may
    path: str = ""  # the columns that lead here from the anchor

    @property
    def summary(self) -> str:
        said = f"{self.action} ({self.confidence} confidence): {'; '.join(self.evidence)}."
        return f"{said} Path: {self.path}." if self.path else said

    def blocked(self, blocker: Blocker, *, kept: bool = False) -> "Asset":
        """An earlier blocker stays, unless this one lets the subject stay."""
        chosen = blocker if kept else self.blocker or blocker
        return self.model_copy(update={"blocker": chosen, "kept": self.kept or kept})

    def finding(
        self, proofs: tuple[Proof, ...] = (), notes: tuple[str, ...] = (), shown: str = ""
    ) -> Finding:
        """`shown` is what the rehearsal did to its rows."""
        verdict = Verdict.UNAFFECTED if self.action is Action.NONE else Verdict.REPAIRED
        reason = "nothing_to_erase" if self.action is Action.NONE else self.action.value
        detail, blocker = f"Action: {self.summary} {shown}".strip(), self.blocker
        return Finding(
            consumer=self.consumer,
            verdict=Verdict.HELD if blocker else verdict,
            reason=blocker.code if blocker else reason,
            detail=f"{blocker.cause} {detail}" if blocker else detail,
            next_step=blocker.next_step if blocker else "",
            promise="" if blocker or self.action is Action.NONE else "planned",
            proofs=proofs,
            notes=notes,
        )


class ErasurePlan(Value):
    """What happens to each table, and the evidence for it."""

    id_map: IdentifierMap = Field(alias="atlas")  # the name under which it is stored
    assets: tuple[Asset, ...]  # upstreams first
    roots: tuple[Relation, ...]
    facts: tuple[str, ...]  # the outline's
    changed: tuple[str, ...]  # keys of the tables that get statements
    rebuilt: tuple[str, ...]  # keys of those that dbt, or a view's definition, makes again

    @property
    def kept(self) -> set[str]:
        return {asset.table for asset in self.assets if asset.kept}
