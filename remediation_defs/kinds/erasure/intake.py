"""Receives the subjects of a request, and finds or opens their case."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from remediation_defs.kinds.erasure.cases import Cases
from remediation_defs.kinds.erasure.checking import Check, erasure_plan_of
from remediation_defs.kinds.erasure.compiling import bare_map, for_subjects
from remediation_defs.kinds.erasure.identifier_map import IdentifierMap, Identifiers, Table
from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.kinds.erasure.policy import Policy
from remediation_defs.kinds.erasure.search import Searcher, SearchResult
from remediation_defs.kinds.erasure.subject import mask, read_subjects
from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.migration import Migration, State
from remediation_defs.model.relation import quote
from resources.deployment import ensure_erasure_deployable
from resources.services import Services


class Status(StrEnum):
    PLANNED = "planned"
    ALREADY_OPEN = "already_open"
    ALREADY_ERASED = "already_erased"
    NO_MATCH = "no_match"


@dataclass(frozen=True)
class Answer:
    """What became of one subject, who is known by a line number."""

    line: int
    status: Status
    migration: Migration | None
    message: str


@dataclass(frozen=True)
class Received:
    migration: Migration | None  # None if no subject matches anybody
    message: str
    answers: tuple[Answer, ...] = ()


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
        self._inventory = Inventory(services)
        self._id_map = bare_map(self._inventory, anchor)
        Policy(self._inventory, {})  # refuses a setting that names nothing, before a case opens
        key, name = self._id_map.anchor
        self._anchor = f"{key}.{quote(name)}"
        self._searcher = Searcher(self._inventory.warehouse, self._cases.censor)
        self._cases.censor.allow(self._inventory.names())

    def receive(self, typed: str) -> Received:
        """`typed` has one subject on each line."""
        lines = read_subjects(typed)
        self._cases.censor.hide([*typed.splitlines(), *lines])
        return self._cases.censor.guard(lambda: self._receive(lines))

    def _receive(self, lines: dict[str, int]) -> Received:
        self._cases.tidy()
        earlier = {
            subject: [case for case in cases if case.state is not State.ABORTED]
            for subject, cases in self._cases.of(self._anchor, list(lines)).items()
        }
        with self._inventory.warehouse.one_visit():
            absent = self._absent([subject for subject in lines if not earlier[subject]])
        answers = {
            subject: self._answer(subject, line, earlier[subject], absent.get(subject, ""))
            for subject, line in lines.items()
        }
        if new := [s for s, answer in answers.items() if answer.status is Status.PLANNED]:
            follows = next((earlier[s][-1].id for s in new if earlier[s]), "")
            case = self._cases.open(self._anchor, self._id_map.subject, new, follows)
            answers |= {subject: replace(answers[subject], migration=case) for subject in new}
        ranked = sorted(answers.values(), key=lambda answer: list(Status).index(answer.status))
        said = [
            each.message if len(lines) == 1 else f"Line {each.line}: {each.message}"
            for each in answers.values()
            if each.message
        ]
        return Received(ranked[0].migration, "\n".join(said), tuple(answers.values()))

    def _answer(self, subject: str, line: int, cases: list[Migration], absence: str) -> Answer:
        if not cases:
            return Answer(line, Status.NO_MATCH if absence else Status.PLANNED, None, absence)
        last = cases[-1]
        if not last.state.ended:
            message = f"This subject already has the open case {last.id}."
            return Answer(line, Status.ALREADY_OPEN, last, message)
        if reasons := self._since(last, subject):
            return Answer(line, Status.PLANNED, None, f"This follows up {last.id}. {reasons[0]}")
        message = f"{last.id} erased this subject, and a new search finds nothing more."
        return Answer(line, Status.ALREADY_ERASED, last, message)

    def _absent(self, subjects: list[str]) -> dict[str, str]:
        """What to say of each that is nowhere. Every table is read once for them all."""
        anchor, missing = self._id_map.anchor[0], []
        for subject in subjects:
            result = self._search([subject], [anchor])
            if result.unreadable:
                cause = f"Cannot read {self._id_map.subject}: {result.unreadable[anchor]}."
                raise Failure("anchor_unreadable", cause, "Check the profile's permissions.")
            missing += [] if result.hits else [subject]
        if not missing:
            return {}
        result = self._search(missing, None)
        id_map, values = self._asking(missing)
        readable = (table for key, table in id_map.tables.items() if key not in result.unreadable)
        alike = [table for table in readable if self._searcher.lookalikes(id_map, table, values)]
        return {
            subject: self._absence(subject, result, alike)
            for subject in missing
            if not self._search([subject], result.hits).hits
        }

    def _asking(self, subjects: list[str]) -> tuple[IdentifierMap, Identifiers]:
        known = {self._id_map.subject: subjects}
        return for_subjects(self._id_map, known), known

    def _search(self, subjects: list[str], keys: Iterable[str] | None) -> SearchResult:
        return self._searcher.search(*self._asking(subjects), keys)

    def _absence(self, subject: str, result: SearchResult, alike: list[Table]) -> str:
        id_map, values = self._asking([subject])
        unread = ", ".join(id_map.tables[key].name for key in result.unreadable)
        similar = ", ".join(
            f"{table.name}.{name}"
            for table in alike
            for name in self._searcher.lookalikes(id_map, table, values)
        )
        said = [f"{mask(subject)} matches nobody in {id_map.subject}, so no case was opened."]
        said += [f"Something like it is in {similar}, so look there."] if similar else []
        said += [f"These could not be searched: {unread}."] if unread else []
        if id_map.unsearched:
            said.append(f"Schemas not searched: {', '.join(id_map.unsearched)}.")
        return " ".join(said)

    def _since(self, earlier: Migration, subject: str) -> tuple[str, ...]:
        plan = self._services.ledger.plans.current(earlier)
        assert plan, "a committed migration has a plan"
        check = Check(self._inventory, erasure_plan_of(plan), self._searcher)
        if growth := check.growth():
            return growth
        with self._inventory.warehouse.one_visit():
            return check.gate(check.refresh({check.id_map.subject: [subject]})).waiting
