"""What code outside dbt is repaired against: the warehouse once every dbt patch is in."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from remediation_defs.model.relation import Relation
from remediation_defs.sql.schemas import Schemas
from resources.engines.interface import Sandbox

BEFORE = "main"  # the sandbox world that is as things are today
AFTER = "after"  # and the one in which every shift has been applied


@dataclass(frozen=True)
class RepairContext:
    """Relations are keys, as in `schemas`."""

    schemas: Schemas
    reached: Mapping[Relation, str]  # the consumer that builds each relation the change reaches
    held: frozenset[Relation]  # those that may be broken afterwards
    tolerance: float
    # Puts these relations into both worlds, and gives the sandbox. Fork a world to write in it.
    stage: Callable[[Collection[Relation]], Sandbox]
