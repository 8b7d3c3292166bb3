"""The ledger: one database, and a part for each thing it records."""

import sqlalchemy as sa

from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from resources.ledger.artifacts import Artifacts
from resources.ledger.database import Database
from resources.ledger.events import Events
from resources.ledger.leases import Leases
from resources.ledger.migrations import Migrations
from resources.ledger.outbox import Outbox
from resources.ledger.plans import Approvals, Plans
from resources.ledger.values import Values


class Ledger:
    def __init__(self, url: sa.URL | str) -> None:
        database = Database(url)
        self.migrations = Migrations(database)
        self.events = Events(database)
        self.artifacts = Artifacts(database)
        self.plans = Plans(database)
        self.approvals = Approvals(database)
        self.outbox = Outbox(database)
        self.leases = Leases(database)
        self.values = Values(database)


def open_ledger(home: Home, settings: Settings) -> Ledger:
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if settings.deployment.on_workers:
        from resources.deployment import database_url, ensure_deployable

        # Every command, run and sensor passes here before it records anything.
        ensure_deployable(settings)
        return Ledger(database_url())
    return Ledger(sa.URL.create("sqlite", database=str(home.ledger_file)))
