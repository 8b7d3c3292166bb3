"""The producer's side of a schema change: its effect on the table, and the DDL that makes it."""

from remediation_defs.kinds.schema_change.ddl.casts import canonical_type
from remediation_defs.kinds.schema_change.ddl.losses import Conversion, conversion
from remediation_defs.kinds.schema_change.ddl.rehearsal import failures, rehearse
from remediation_defs.kinds.schema_change.ddl.reshape import apply_shift, expand, same_values

__all__ = [
    "Conversion",
    "apply_shift",
    "canonical_type",
    "conversion",
    "expand",
    "failures",
    "rehearse",
    "same_values",
]
