"""Plan, approve, edit, merge, settle, abort and crash in any order: no write without approval."""

import itertools
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from remediation_defs.delivery.apply import apply_approval
from remediation_defs.delivery.migrations import abort_migration
from remediation_defs.delivery.settle import settle
from remediation_defs.model.errors import RemediationError
from remediation_defs.model.plan import Approval
from remediation_defs.model.values import digest_of
from tests.end_to_end.safety import mishaps
from tests.support.repos import commit, git
from tests.support.word_kind import FILES, World

ORDERS, EXPORT, DATES = (f"models/{name}.sql" for name in ("orders", "export", "dates"))
POLICY = "policy:tags"
crashes = st.sampled_from([None, None, None, 0, 1, 2, 3, 4, 5])  # at which boundary, if at all


class Migrating(RuleBasedStateMachine):
    """Keeps its own account of what has been approved, and checks every write against it."""

    def __init__(self, parent, seen):
        super().__init__()
        self.folder, self.seen = Path(tempfile.mkdtemp(dir=parent)), seen
        self.world = World.create(self.folder, approvals={"approvers": ["lead"]})
        self.plans = [self.world.plan()]
        self.approvers = {}  # by digest: whose approvals were in order
        self.released = set()  # migrations whose held patch was decided `apply`
        self.dates, self.branches = FILES[DATES], {}

    def teardown(self):
        mishaps.close_databases()
        shutil.rmtree(self.folder)

    @property
    def migration(self):
        return self.world.services.ledger.migrations.list()[-1]

    @rule(crash=crashes)
    def plan(self, crash):
        self.attempt("plan", self.world.plan, crash, notes=())
        plan = self.world.services.ledger.plans.current(self.migration)
        if plan and plan.digest != self.plans[-1].digest:
            self.plans.append(plan)
            self.seen.add("a new plan")

    @rule(decision=st.sampled_from(["", "apply", "handled"]), crash=crashes)
    def approve(self, decision, crash):
        self.submit(self.plans[-1], "lead", decision, crash)

    @rule(
        age=st.integers(0, 2),
        approver=st.sampled_from(["lead", "visitor", POLICY]),
        decision=st.sampled_from(["", "apply"]),
    )
    def approve_doubtfully(self, age, approver, decision):
        self.submit(self.plans[max(0, len(self.plans) - 1 - age)], approver, decision, None)

    @rule()
    def edit(self):
        self.dates += "-- edited\n"
        commit(self.world.checkout, {DATES: self.dates})

    @precondition(lambda self: self.plans[-1].migration_id in self.branches)
    @rule()
    def merge(self):
        self.world.merge(self.plans[-1])

    @rule(crash=crashes)
    def settle(self, crash):
        world, migration = self.world, self.migration
        approvers = self.approvers.get(migration.plan_digest, ())
        notes = {"tag"} if approvers and migration.state != "ABORTED" else set()
        by_person = bool(notes) and "lead" in approvers
        if by_person:
            merged = "user_id" not in (world.checkout / ORDERS).read_text()
            notes |= {"status", "deprecation"} if merged else {"status"}
        branch = migration.id if by_person else None
        self.attempt(
            "settle", lambda: settle(world.services, world.kind, migration.id), crash, notes, branch
        )

    @rule(crash=crashes)
    def abort(self, crash):
        world, key = self.world, self.migration.id
        digests = [plan.digest for plan in self.plans if plan.migration_id == key]
        approved = any("lead" in self.approvers.get(digest, ()) for digest in digests)
        self.attempt(
            "abort",
            lambda: abort_migration(world.services, world.kind, key, "lead", ""),
            crash,
            notes={"status"} if approved else (),
            removes=key,
        )
        if crash is None and self.migration.state == "ABORTED":
            assert key not in self.branches

    def submit(self, plan, approver, decision, crash):
        """Straight to the mutating step, as Dagster can."""
        world, key = self.world, plan.migration_id
        migration = world.services.ledger.migrations.get(key)
        in_order = (
            (migration.plan_digest, migration.state.ended) == (plan.digest, False)
            and plan.verification.files_read["shop"][DATES] == digest_of(self.dates.encode())
            and (approver == "lead" or (approver == POLICY and not decision))
        )
        if in_order:
            self.approvers.setdefault(plan.digest, set()).add(approver)
            self.released |= {key} if decision == "apply" else set()
        notes = {"lead": {"tag", "status"}, POLICY: {"tag"}}[approver] if in_order else ()
        decisions = {f"file.{EXPORT}": decision} if decision else {}
        approval = Approval(approver=approver, plan_digest=plan.digest, decisions=decisions)
        self.attempt(
            "approve" if in_order else "approve wrongly",
            lambda: apply_approval(world.services, world.kind, key, approval),
            crash,
            notes,
            key if "status" in notes else None,
        )

    def attempt(self, name, work, crash, notes, branch=None, removes=None):
        """The work may write these notes, move one migration's branch or remove one's."""
        world, before, count = self.world, self.branches, itertools.count()
        logged, head = len(world.notes()), git(world.checkout, "rev-parse", "HEAD")
        if crash is None:
            with suppress(RemediationError):
                work()
        else:
            child = mishaps.start(work, lambda _: next(count) == crash and mishaps.kill())
            code = mishaps.finish(child)
            assert code != mishaps.BUG
            name += " and crash" * (code == mishaps.KILLED)
        self.seen.add(name)
        lines = world.writes()
        written = {line.split()[0] for line in world.notes()[logged:]}
        assert written <= set(notes)
        refs = lines[len(world.notes()) :]
        self.branches = {line.rpartition("/")[2]: line.split()[0] for line in refs}
        assert before.keys() - self.branches.keys() <= {removes}
        for key, tip in self.branches.items() - before.items():
            assert key == branch
            self.assert_as_planned(key, tip)
        assert git(world.checkout, "rev-parse", "HEAD") == head

    def assert_as_planned(self, key, tip):
        ledger, clone = self.world.services.ledger, self.world.clone
        plan = ledger.plans.current(ledger.migrations.get(key))
        planned = {patch.path: patch.after.strip() for patch in plan.verification.patches}
        for path in git(clone, "diff", "--name-only", plan.impact.commits["shop"], tip).split():
            assert path == ORDERS or key in self.released
            assert git(clone, "show", f"{tip}:{path}") == planned[path]
            self.seen.add(path)


@pytest.mark.slow
def test_nothing_is_written_outside_an_approved_plan(tmp_path):
    seen = set()
    budget = settings(
        max_examples=16,
        stateful_step_count=25,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(7)(lambda: Migrating(tmp_path, seen)), settings=budget)
    # Or the walk was too short to show anything.
    assert seen >= {"a new plan", "approve wrongly", "approve and crash", "abort", ORDERS, EXPORT}
