"""Every plan that a migration has had, and every approval of one."""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from remediation_defs.model.migration import Migration
from remediation_defs.model.plan import Approval, Plan
from resources.ledger.database import Database, put
from resources.ledger.events import append
from resources.ledger.tables import approvals, plans


@dataclass(frozen=True)
class Plans:
    _database: Database

    def put(self, plan: Plan) -> None:
        """It replaces a stored plan of the same digest, whose pins and row counts are older."""
        key = {"migration_id": plan.migration_id, "digest": plan.digest}
        with self._database.write() as connection:
            put(connection, plans, key, {"body": plan.model_dump_json(), "at": time.time()})

    def get(self, migration_id: str, digest: str) -> Plan | None:
        query = sa.select(plans.c.body).filter_by(migration_id=migration_id, digest=digest)
        row = self._database.first(query)
        return Plan.model_validate_json(row.body) if row else None

    def current(self, migration: Migration) -> Plan | None:
        return self.get(migration.id, migration.plan_digest) if migration.plan_digest else None

    def digests(self, migration_id: str) -> tuple[str, ...]:
        """Oldest first."""
        query = sa.select(plans.c.digest).filter_by(migration_id=migration_id).order_by(plans.c.at)
        return tuple(row.digest for row in self._database.rows(query))


@dataclass(frozen=True)
class Approvals:
    _database: Database

    def add(self, migration_id: str, approval: Approval) -> None:
        body = approval.model_dump(mode="json")
        with self._database.write() as connection:
            connection.execute(approvals.insert().values(migration_id=migration_id, body=body))
            append(connection, migration_id, "approval", **body)

    def list(self, migration_id: str) -> tuple[Approval, ...]:
        """Of all its plans, oldest first."""
        query = sa.select(approvals.c.body).filter_by(migration_id=migration_id)
        rows = self._database.rows(query.order_by(approvals.c.id))
        return tuple(Approval.model_validate(row.body) for row in rows)
