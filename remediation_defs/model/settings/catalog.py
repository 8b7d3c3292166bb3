"""Which catalog to use."""

from remediation_defs.model.values import Value


class CatalogSettings(Value):
    url: str = ""  # of a DataHub server; with none, the embedded catalog
