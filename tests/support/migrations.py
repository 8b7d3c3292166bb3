"""One schema change taken through its life cycle, without Dagster."""

from contextlib import closing
from dataclasses import dataclass

from remediation_defs.delivery.apply import apply_approval
from remediation_defs.delivery.authorisation import read_approval
from remediation_defs.delivery.migrations import open_migration
from remediation_defs.delivery.record import load_delivery
from remediation_defs.kinds import open_kind
from remediation_defs.kinds.schema_change.fixes import Fix, verify_fix
from remediation_defs.report.diff import released_patches
from resources.services import Services
from tests.support.stages import plan_stages


@dataclass(frozen=True)
class Change:
    services: Services
    id: str

    @classmethod
    def open(cls, services, request):
        with closing(open_kind("schema_change", services)) as kind:
            resolved = kind.resolve(request.model_dump(mode="json"))
        return cls(services, open_migration(services, resolved).id)

    @property
    def delivery(self):
        return load_delivery(self.services, self.services.ledger.migrations.get(self.id))

    def plan(self):
        with self._kind() as kind:
            return by_name(plan_stages(self.services, kind, self.id))

    def approve(self, approver="lead", **decisions):
        digest = self.delivery.plan.digest
        approval = read_approval(self.services, self.id, approver, digest, decisions)
        with self._kind() as kind:
            return apply_approval(self.services, kind, self.id, approval)

    def patched_files(self):
        """Each file that a released patch edits, as it then reads."""
        delivery = self.delivery
        patches = released_patches(delivery.plan.verification, delivery.decisions)
        return {patch.path: patch.after for patch in patches}

    def gate(self):
        with self._kind() as kind:
            return kind.settle(self.delivery)

    def verify(self, **fix):
        return by_name(verify_fix(self.services, self.id, Fix(**fix)).plan)

    def _kind(self):
        return closing(open_kind("schema_change", self.services))


def by_name(plan):
    return {finding.consumer.name: finding for finding in plan.verification.findings}


def reasons(findings):
    return {name: finding.reason for name, finding in findings.items()}
