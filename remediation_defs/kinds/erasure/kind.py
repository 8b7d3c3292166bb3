"""The erasure kind. Whatever may meet an identifier runs behind the censor."""

from collections.abc import Mapping

from pydantic import JsonValue

from remediation_defs.delivery.freshness import stale_files
from remediation_defs.kinds.erasure import effects
from remediation_defs.kinds.erasure.audit import Audit
from remediation_defs.kinds.erasure.cases import Cases, case_of
from remediation_defs.kinds.erasure.checking import Check, erasure_plan_of
from remediation_defs.kinds.erasure.compiling import bare_map, compile_impact, for_subjects
from remediation_defs.kinds.erasure.erasure_plan import ErasurePlan
from remediation_defs.kinds.erasure.evidence import script_of
from remediation_defs.kinds.erasure.identifier_map import VERSION, Identifiers
from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.kinds.erasure.queries import bind
from remediation_defs.kinds.erasure.rehearsal import Rehearsal
from remediation_defs.kinds.erasure.sandbox_copy import SandboxCopy
from remediation_defs.kinds.erasure.script import Script
from remediation_defs.kinds.erasure.search import Searcher
from remediation_defs.kinds.erasure.statements import compile_script
from remediation_defs.kinds.erasure.steps import verification_of
from remediation_defs.model.effect import Effect
from remediation_defs.model.errors import BadInput, Refused
from remediation_defs.model.kind import Performer
from remediation_defs.model.migration import Migration, Request
from remediation_defs.model.plan import Delivery, Gate, Plan
from remediation_defs.model.stages import Impact, Preparation, Verification
from resources.engines.registry import engine_for
from resources.services import Services


def create(services: Services) -> "Erasure":
    return Erasure(services)


class Erasure:
    def __init__(self, services: Services) -> None:
        self._services, self._cases = services, Cases(services)
        self._censor = self._cases.censor
        # Left by `impact` for `verify`, if one process runs both.
        self._copy: SandboxCopy | None = None

    def resolve(self, body: Mapping[str, JsonValue]) -> Request:
        """A body could only come through run config, which Dagster stores and shows."""
        hint = "Run `remediate forget`, which keeps the subject out of every log."
        raise BadInput("use_forget", "An erasure cannot be requested this way.", hint)

    def impact(self, migration: Migration) -> Impact:
        return self._censor.guard(lambda: self._impact(migration))

    def prepare(self, migration: Migration, impact: Impact) -> Preparation:
        planned = ErasurePlan.model_validate(impact.data)
        script = compile_script(planned.id_map, planned.changed)
        findings = tuple(asset.finding() for asset in planned.assets)
        return Preparation(findings=findings, data=script.model_dump(mode="json"))

    def verify(
        self, migration: Migration, impact: Impact, preparation: Preparation
    ) -> Verification:
        script = Script.model_validate(preparation.data)
        return self._censor.guard(lambda: self._verify(migration, impact, script))

    def effects(
        self, migration: Migration, impact: Impact, verification: Verification
    ) -> tuple[Effect, ...]:
        return (
            () if verification.blockers else effects.list_effects(self._services, migration, impact)
        )

    def performers(self) -> Mapping[str, Performer]:
        return effects.performers(
            self._services, lambda plan: self._censor.guard(lambda: self._count(plan))
        )

    def stale(self, plan: Plan) -> tuple[str, ...]:
        return (*stale_files(self._services, plan), *self._check(plan).growth())

    def standing(self, approver: str, effect: Effect) -> bool:
        return False

    def settle(self, delivery: Delivery) -> Gate:
        return self._censor.guard(lambda: self._settle(delivery.plan))

    def bound_script(self, delivery: Delivery, database: str) -> str:
        """The one place where identifiers leave the vault. The caller has checked the approval."""
        return self._censor.guard(lambda: self._bound(delivery, database))

    def close(self) -> None:
        try:
            self._drop_copy()
        finally:
            self._cases.tidy()

    def _impact(self, migration: Migration) -> Impact:
        known, case = self._cases.identifiers(migration.request), case_of(migration)
        inventory, ledger = self._inventory(), self._services.ledger
        start = for_subjects(bare_map(inventory, case.anchor), known)
        earlier = ledger.plans.current(migration)
        if case.follows and not earlier:
            earlier = ledger.plans.current(ledger.migrations.get(case.follows))
        self._drop_copy()
        self._copy = SandboxCopy(inventory, start.tables)
        searcher = Searcher(inventory.warehouse, self._censor)
        also = erasure_plan_of(earlier).roots if earlier else ()
        is_outdated = earlier and erasure_plan_of(earlier).id_map.version < VERSION
        if is_outdated and searcher.search(start, known, [start.anchor[0]]).hits:
            # Its keys may be other people's, and while the anchor has the subject, none is lost.
            known = self._cases.restart(migration.request, start.subject)
        impact, values = compile_impact(self._copy, start, known, searcher, also)
        self._cases.remember(migration.request, values)
        return impact

    def _verify(self, migration: Migration, impact: Impact, script: Script) -> Verification:
        planned = ErasurePlan.model_validate(impact.data)
        copy, self._copy = self._copy, None
        with copy or SandboxCopy(self._inventory(impact.commits), planned.id_map.tables) as copy:
            result = self._rehearsal(copy, migration.request, planned, script).prove()
            result.notes += map(self._sandbox_note, copy.sandbox.notes)
            return verification_of(migration.id, copy.inventory, result)

    def _count(self, plan: Plan) -> list[int]:
        planned = erasure_plan_of(plan)
        with SandboxCopy(self._inventory(plan.impact.commits), planned.id_map.tables) as copy:
            rehearsal = self._rehearsal(copy, plan.request, planned, script_of(plan))
            rehearsal.constrain()
            return rehearsal.run()

    def _rehearsal(
        self, copy: SandboxCopy, request: Request, planned: ErasurePlan, script: Script
    ) -> Rehearsal:
        searcher = Searcher(copy.inventory.warehouse, self._censor)
        with copy.inventory.warehouse.one_visit():
            values = searcher.resolve(planned.id_map, self._cases.identifiers(request))
        self._cases.remember(request, values)
        return Rehearsal(copy, planned, script, values, self._censor)

    def _settle(self, plan: Plan) -> Gate:
        check = self._check(plan)
        if growth := check.growth():
            summary = f"The plan is out of date. Run `remediate plan again {plan.migration_id}`."
            return Gate(open=False, summary=summary, waiting=growth)
        with check.inventory.warehouse.one_visit():
            values = check.refresh(self._cases.identifiers(plan.request))
            gate = check.gate(values)
        self._cases.remember(plan.request, values)
        return gate

    def _bound(self, delivery: Delivery, database: str) -> str:
        plan, script = delivery.plan, script_of(delivery.plan)
        known = self._cases.identifiers(plan.request)
        if not effects.succeeded(delivery, effects.SCRIPT):
            raise Refused("not_released", "The script has not been released.", "Approve again.")
        _ensure_one_database(script, database)
        check = self._check(plan)
        if stale := (*stale_files(self._services, plan), *check.growth()):
            hint = f"Run `remediate plan again {plan.migration_id}`, and review the new plan."
            raise Refused("stale_plan", f"The plan is out of date. {stale[0]}", hint)
        with check.inventory.warehouse.one_visit():
            values = check.refresh(known)
            taken = check.searcher.reassigned(check.id_map, values)
        if taken:
            raise Refused(
                "key_reassigned",
                f"A key of the subject's in {', '.join(taken)} is now on someone else's row.",
                "Abort this case, and make the request again.",
            )
        if check.id_map.version < VERSION:
            self._audit_earlier_version(plan, check, values)
        self._cases.remember(plan.request, values)
        return script.bound(lambda names: bind(check.id_map, names, values), database)

    def _audit_earlier_version(self, plan: Plan, check: Check, values: Identifiers) -> None:
        """Its script was approved without an audit, so it gets one now, on today's links."""
        inventory, planned = check.inventory, check.planned
        start = for_subjects(bare_map(inventory, str(plan.request.body["anchor"])), values)
        # Keys of child rows may be other people's. The person's own outlive the anchor's row.
        known = {n: v for n, v in values.items() if n in planned.id_map.personal}
        with SandboxCopy(inventory, start.tables | check.id_map.tables) as copy:
            impact, traced = compile_impact(copy, start, known, check.searcher, ())
            audit = Audit(copy, ErasurePlan.model_validate(impact.data).id_map, traced)
            audit.accept_named_rows()
            rehearsal = Rehearsal(copy, planned, script_of(plan), values, self._censor)
            objections = rehearsal.objections(audit)
        if objections:
            key, cause = min(objections.items())
            raise Refused(
                "unsafe_script",
                "An earlier version made this plan, and it fails today's audit in "
                f"{planned.id_map.tables[key].name}. {cause}",
                f"Run `remediate plan again {plan.migration_id}`, and review the new plan.",
            )

    def _check(self, plan: Plan) -> Check:
        inventory = self._inventory()
        return Check(inventory, erasure_plan_of(plan), Searcher(inventory.warehouse, self._censor))

    def _inventory(self, commits: Mapping[str, str] | None = None) -> Inventory:
        inventory = Inventory(self._services, commits)
        self._censor.allow(inventory.names())
        return inventory

    def _sandbox_note(self, note: str) -> str:
        """What follows the colon is the engine's own message."""
        ours, colon, theirs = note.partition(": ")
        return ours + colon + self._censor.theirs(theirs)

    def _drop_copy(self) -> None:
        copy, self._copy = self._copy, None
        if copy:
            copy.close()


def _ensure_one_database(script: Script, database: str) -> None:
    rules = engine_for(script.dialect).rules
    several = rules.connects_to_one_database and len(script.databases) > 1
    if (database or several) and database not in script.databases:
        hint = f"Give --database with one of: {', '.join(script.databases)}."
        raise BadInput("choose_database", "It is not clear which database is meant.", hint)
