"""Receives a subject, and finds or opens its case."""

from dataclasses import dataclass

from remediation_defs.kinds.erasure.atlas import Atlas
from remediation_defs.kinds.erasure.cases import Cases
from remediation_defs.kinds.erasure.checking import Check, dossier_of
from remediation_defs.kinds.erasure.compiling import bare_atlas
from remediation_defs.kinds.erasure.estate import Estate
from remediation_defs.kinds.erasure.search import Searcher
from remediation_defs.kinds.erasure.subject import is_loose, mask, normalise
from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.migration import Migration, State
from remediation_defs.model.relation import quote
from resources.deployment import ensure_erasure_deployable
from resources.services import Services


@dataclass(frozen=True)
class Received:
    migration: Migration | None  # None if the subject matches nobody
    message: str


class Intake:
    """Checks the anchor at once, so that nobody types a subject in vain."""

    def __init__(self, services: Services, anchor: str) -> None:
        ensure_erasure_deployable(services.settings)
        self._services, self._cases = services, Cases(services)
        if not (anchor := anchor or services.settings.erasure.anchor):
            raise BadInput(
                "no_anchor",
                "It is not known which column holds the subject.",
                "Give --anchor RELATION.COLUMN, or set erasure.anchor in remediation.yml.",
            )
        if "@" in anchor:  # the error for an unknown table would repeat it
            hint = "The subject comes from the prompt or standard input."
            raise BadInput("bad_column", "The anchor is a column, not an address.", hint)
        self._estate = Estate(services)
        self._atlas = bare_atlas(self._estate, anchor)
        key, name = self._atlas.anchor
        self._anchor = f"{key}.{quote(name)}"
        self._searcher = Searcher(self._estate.warehouse, self._cases.censor)
        self._cases.censor.allow(self._estate.names())

    def receive(self, typed: str) -> Received:
        subject = normalise(typed)
        self._cases.censor.hide([typed, subject])
        return self._cases.censor.guard(lambda: self._receive(subject))

    def _receive(self, subject: str) -> Received:
        self._cases.tidy()
        cases = [c for c in self._cases.of(self._anchor, subject) if c.state is not State.ABORTED]
        atlas = self._atlas.model_copy(update={"address": is_loose(subject)})
        if not cases:
            if absent := self._absence(atlas, subject):
                return Received(None, absent)
            return Received(self._cases.open(self._anchor, atlas.subject, subject, ""), "")
        last = cases[-1]
        if not last.state.ended:
            return Received(last, f"This subject already has the open case {last.id}.")
        if reasons := self._since(last, subject):
            follow_up = self._cases.open(self._anchor, atlas.subject, subject, last.id)
            return Received(follow_up, f"This follows up {last.id}. {reasons[0]}")
        return Received(
            last, f"{last.id} erased this subject, and a new search finds nothing more."
        )

    def _absence(self, atlas: Atlas, subject: str) -> str:
        values, anchor = {atlas.subject: [subject]}, atlas.anchor[0]
        sweep = self._searcher.sweep(atlas, values, [anchor])
        if sweep.unreadable:
            cause = f"Cannot read {atlas.subject}: {sweep.unreadable[anchor]}."
            raise Failure("anchor_unreadable", cause, "Check the profile's permissions.")
        if sweep.hits or (sweep := self._searcher.sweep(atlas, values)).hits:
            return ""
        unread = ", ".join(atlas.tables[key].name for key in sweep.unreadable)
        similar = ", ".join(
            f"{table.name}.{name}"
            for key, table in atlas.tables.items()
            if key not in sweep.unreadable
            for name in self._searcher.lookalikes(atlas, table, values)
        )
        return (
            f"{mask(subject)} matches nobody in {atlas.subject}, so no case was opened."
            + f" It is part of longer text in {similar}, so look there." * bool(similar)
            + f" These could not be searched: {unread}." * bool(unread)
        )

    def _since(self, earlier: Migration, subject: str) -> tuple[str, ...]:
        plan = self._services.ledger.plans.current(earlier)
        assert plan, "a committed migration has a plan"
        check = Check(self._estate, dossier_of(plan), self._searcher)
        return check.growth() or check.gate(check.refresh({check.atlas.subject: [subject]})).waiting
