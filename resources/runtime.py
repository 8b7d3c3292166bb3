"""What the steps of one run share."""

from collections.abc import Callable
from contextlib import ExitStack

from remediation_defs.model.kind import Kind
from remediation_defs.model.migration import KindName
from resources.scratch import reap
from resources.services import Services

OpenKind = Callable[[KindName, Services], Kind]


class Runtime(ExitStack):
    """One object for each kind, so that workers and sandboxes outlive a step but not the run."""

    def __init__(self, services: Services, open_kind: OpenKind) -> None:
        super().__init__()
        reap(services.home)  # a run that resumes a killed one may need no sandbox of its own
        self.services = services
        self._open_kind = open_kind
        self._kinds: dict[KindName, Kind] = {}

    def kind(self, name: KindName) -> Kind:
        if name not in self._kinds:
            self._kinds[name] = self._open_kind(name, self.services)
            self.callback(lambda: self._kinds.pop(name).close())
        return self._kinds[name]

    def kind_of(self, migration_id: str) -> Kind:
        return self.kind(self.services.ledger.migrations.get(migration_id).request.kind)
