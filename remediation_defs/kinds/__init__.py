"""The kinds of migration. Each is imported only when a migration of its kind runs."""

from importlib import import_module

from remediation_defs.model.kind import Kind
from remediation_defs.model.migration import KindName
from resources.services import Services


def open_kind(name: KindName, services: Services) -> Kind:
    kind: Kind = import_module(f"{__name__}.{name}.kind").create(services)
    return kind
