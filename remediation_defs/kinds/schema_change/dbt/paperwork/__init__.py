"""Repairs to what names a column outside SQL: YAML, config, seeds and fixtures."""

from remediation_defs.kinds.schema_change.dbt.paperwork.companions import companion
from remediation_defs.kinds.schema_change.dbt.paperwork.draft import Paperwork
from remediation_defs.kinds.schema_change.dbt.paperwork.follow import paperwork
from remediation_defs.kinds.schema_change.dbt.paperwork.sites import (
    Site,
    argument_sites,
    value_sites,
    var_sites,
)

__all__ = [
    "Paperwork",
    "Site",
    "argument_sites",
    "companion",
    "paperwork",
    "value_sites",
    "var_sites",
]
