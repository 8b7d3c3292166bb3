"""Repairs to what names a column outside SQL: YAML, config, seeds and fixtures."""

from remediation_defs.consumers.dbt.properties.companions import companion
from remediation_defs.consumers.dbt.properties.editor import Paperwork
from remediation_defs.consumers.dbt.properties.follow import paperwork
from remediation_defs.consumers.dbt.properties.sites import (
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
