"""Review of a schema change's patches, and the gate that holds the producer back until then."""

from remediation_defs.kinds.schema_change.gate.effects import (
    canonical_producer_pr,
    review_effects,
    review_performers,
)
from remediation_defs.kinds.schema_change.gate.inspection import Inspector
from remediation_defs.kinds.schema_change.gate.settling import settle_gate

__all__ = [
    "Inspector",
    "canonical_producer_pr",
    "review_effects",
    "review_performers",
    "settle_gate",
]
