"""Repairs to what names a column outside SQL: YAML, config, seeds and fixtures."""

from remediation_defs.consumers.dbt.properties.companions import companion
from remediation_defs.consumers.dbt.properties.editor import PropertyEdits
from remediation_defs.consumers.dbt.properties.sites import (
    Site,
    argument_sites,
    value_sites,
    var_sites,
)
from remediation_defs.consumers.dbt.properties.update import edit_properties

__all__ = [
    "PropertyEdits",
    "Site",
    "argument_sites",
    "companion",
    "edit_properties",
    "value_sites",
    "var_sites",
]
