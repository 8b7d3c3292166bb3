"""Leaves out of a plan what an older DataHub cannot store."""

from collections.abc import Sequence

from remediation_defs.delivery.catalog.writes import WRITTEN_TYPES
from remediation_defs.model.effect import Effect
from resources.catalog.urns import entity_type
from resources.services import Services


def storable(services: Services, effects: Sequence[Effect]) -> tuple[tuple[Effect, ...], list[str]]:
    """The effects that the catalog has a place for, and a sentence about each of the others."""
    kept, left_out = [], []
    for effect in effects:
        kind = entity_type(effect.target)
        if kind in WRITTEN_TYPES and not services.catalog.aspects(kind):
            left_out.append(
                f"This version of DataHub has no {kind}s, so the plan leaves out: {effect.summary}."
            )
        else:
            kept.append(effect)
    return tuple(kept), left_out
