"""What a schema change records in the catalog."""

from remediation_defs.kinds.schema_change.write_backs.effects import catalog_effects
from remediation_defs.kinds.schema_change.write_backs.performers import catalog_performers

__all__ = ["catalog_effects", "catalog_performers"]
