import time
from dataclasses import dataclass, field

import pytest

from remediation_defs.impact.table_aspects import describe_schema
from remediation_defs.kinds.schema_change.detection.tick import tick
from remediation_defs.model.change import SchemaChange
from remediation_defs.model.relation import Column, Relation
from remediation_defs.model.settings.sensor import SensorSettings
from resources.catalog.port import Proposal
from resources.services import Services
from tests.support.datahub.fixtures import *  # noqa: F403
from tests.support.synced_shop import with_settings


@dataclass
class Watcher:
    """Ticks the sensor by a clock that the test moves."""

    services: Services
    now: float = field(default_factory=time.time)
    pace: float = 0  # seconds that pass at each look at the clock

    def clock(self):
        self.now += self.pace
        return self.now

    def tick(self):
        return tick(self.services, self.clock)

    def configure(self, **sensor):
        self.services = with_settings(self.services, sensor=SensorSettings(**sensor))

    def ingest(self, *urns, **columns):
        fields = [Column(*pair) for pair in columns.items()]
        schema = describe_schema("duckdb", Relation("any", "any", "any"), fields, {})
        self.services.catalog.emit([Proposal(urn, "schemaMetadata", schema) for urn in urns])

    @property
    def migrations(self):
        return self.services.ledger.migrations.list()

    @property
    def detected(self):
        """Each detected migration's changes, in words."""
        bodies = (SchemaChange.model_validate(m.request.body) for m in self.migrations)
        return ["; ".join(map(str, body.changes)) for body in bodies if body.detected]


@pytest.fixture
def watch():
    return Watcher


@pytest.fixture
def watcher(catalog_services):
    return Watcher(catalog_services)
