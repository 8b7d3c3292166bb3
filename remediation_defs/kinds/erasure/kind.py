"""The erasure kind. Whatever may meet an identifier runs behind the censor."""

from collections.abc import Mapping

from pydantic import JsonValue

from remediation_defs.delivery.freshness import stale_files
from remediation_defs.kinds.erasure import effects
from remediation_defs.kinds.erasure.bench import Bench
from remediation_defs.kinds.erasure.cases import Cases, case_of
from remediation_defs.kinds.erasure.checking import Check, dossier_of
from remediation_defs.kinds.erasure.compiling import compile_impact, start_atlas
from remediation_defs.kinds.erasure.dossier import Dossier
from remediation_defs.kinds.erasure.estate import Estate
from remediation_defs.kinds.erasure.evidence import script_of
from remediation_defs.kinds.erasure.queries import bind
from remediation_defs.kinds.erasure.rehearsal import Rehearsal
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
from resources.services import Services


def create(services: Services) -> "Erasure":
    return Erasure(services)


class Erasure:
    def __init__(self, services: Services) -> None:
        self._services, self._cases = services, Cases(services)
        self._censor = self._cases.censor
        self._bench: Bench | None = None  # left by `impact` for `verify`, if one process runs both

    def resolve(self, body: Mapping[str, JsonValue]) -> Request:
        """A body could only come through run config, which Dagster stores and shows."""
        hint = "Run `remediate forget`, which keeps the subject out of every log."
        raise BadInput("use_forget", "An erasure cannot be requested this way.", hint)

    def impact(self, migration: Migration) -> Impact:
        return self._censor.guard(lambda: self._impact(migration))

    def prepare(self, migration: Migration, impact: Impact) -> Preparation:
        dossier = Dossier.model_validate(impact.data)
        script = compile_script(dossier.atlas, dossier.changed)
        findings = tuple(asset.finding() for asset in dossier.assets)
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
            self._drop_bench()
        finally:
            self._cases.tidy()

    def _impact(self, migration: Migration) -> Impact:
        known, case = self._cases.identifiers(migration.request), case_of(migration)
        estate, ledger = self._estate(), self._services.ledger
        start = start_atlas(estate, case.anchor, known)
        earlier = ledger.plans.current(migration)
        if case.follows and not earlier:
            earlier = ledger.plans.current(ledger.migrations.get(case.follows))
        self._drop_bench()
        self._bench = Bench(estate, start.tables)
        searcher = Searcher(estate.warehouse, self._censor)
        also = dossier_of(earlier).roots if earlier else ()
        impact, values = compile_impact(self._bench, start, known, searcher, also)
        self._cases.remember(migration.request, values)
        return impact

    def _verify(self, migration: Migration, impact: Impact, script: Script) -> Verification:
        dossier = Dossier.model_validate(impact.data)
        bench, self._bench = self._bench, None
        with bench or Bench(self._estate(impact.commits), dossier.atlas.tables) as bench:
            result = self._rehearsal(bench, migration.request, dossier, script).prove()
            result.notes += map(self._sandbox_note, bench.sandbox.notes)
            return verification_of(migration.id, bench.estate, dossier, script, result)

    def _count(self, plan: Plan) -> list[int]:
        dossier = dossier_of(plan)
        with Bench(self._estate(plan.impact.commits), dossier.atlas.tables) as bench:
            rehearsal = self._rehearsal(bench, plan.request, dossier, script_of(plan))
            rehearsal.constrain()
            return rehearsal.run()

    def _rehearsal(
        self, bench: Bench, request: Request, dossier: Dossier, script: Script
    ) -> Rehearsal:
        searcher = Searcher(bench.estate.warehouse, self._censor)
        values = searcher.resolve(dossier.atlas, self._cases.identifiers(request))
        self._cases.remember(request, values)
        return Rehearsal(bench, dossier, script, values, self._censor)

    def _settle(self, plan: Plan) -> Gate:
        check = self._check(plan)
        if growth := check.growth():
            summary = f"The plan is out of date. Run `remediate plan again {plan.migration_id}`."
            return Gate(open=False, summary=summary, waiting=growth)
        values = check.refresh(self._cases.identifiers(plan.request))
        self._cases.remember(plan.request, values)
        return check.gate(values)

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
        values = check.refresh(known)
        if taken := check.searcher.reassigned(check.atlas, values):
            raise Refused(
                "key_reassigned",
                f"A key of the subject's in {', '.join(taken)} is now on someone else's row.",
                "Abort this case, and make the request again.",
            )
        self._cases.remember(plan.request, values)
        return script.bound(lambda names: bind(check.atlas, names, values), database)

    def _check(self, plan: Plan) -> Check:
        estate = self._estate()
        return Check(estate, dossier_of(plan), Searcher(estate.warehouse, self._censor))

    def _estate(self, commits: Mapping[str, str] | None = None) -> Estate:
        estate = Estate(self._services, commits)
        self._censor.allow(estate.names())
        return estate

    def _sandbox_note(self, note: str) -> str:
        """What follows the colon is the engine's own message."""
        ours, colon, theirs = note.partition(": ")
        return ours + colon + self._censor.theirs(theirs)

    def _drop_bench(self) -> None:
        bench, self._bench = self._bench, None
        if bench:
            bench.close()


def _ensure_one_database(script: Script, database: str) -> None:
    """A PostgreSQL connection reaches only one."""
    several = script.dialect == "postgres" and len(script.databases) > 1
    if (database or several) and database not in script.databases:
        hint = f"Give --database with one of: {', '.join(script.databases)}."
        raise BadInput("choose_database", "It is not clear which database is meant.", hint)
