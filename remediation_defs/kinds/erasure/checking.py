"""Looking at the real warehouse for a case that has a plan. Everything here only reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from remediation_defs.kinds.erasure.erasure_plan import ErasurePlan
from remediation_defs.kinds.erasure.identifier_map import IdentifierMap, Identifiers
from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.kinds.erasure.labels import read_labels
from remediation_defs.kinds.erasure.outline import read_outline
from remediation_defs.kinds.erasure.rehearsal import nothing_found
from remediation_defs.kinds.erasure.search import Searcher
from remediation_defs.model.plan import Gate, Plan


@dataclass(frozen=True)
class Check:
    inventory: Inventory
    planned: ErasurePlan
    searcher: Searcher

    @property
    def id_map(self) -> IdentifierMap:
        return self._today[0]

    def growth(self) -> tuple[str, ...]:
        """What the plan does not cover. Rows play no part, so running the script adds nothing."""
        tables, planned = self.id_map.tables, self.planned
        now = read_outline(
            self.inventory, tables, read_labels(self.inventory, tables), planned.roots
        )
        return (
            *(f"Since the plan, {name} has gone." for name in self._today[1]),
            *(f"Since the plan, {fact}" for fact in sorted(now.facts - set(planned.facts))),
        )

    def refresh(self, known: Identifiers) -> Identifiers:
        """With the keys of rows that arrived after the plan."""
        return self.searcher.resolve(self.id_map, known)

    def gate(self, values: Identifiers) -> Gate:
        result = self.searcher.search(self.id_map, values)
        if residue := result.residue(self.id_map, self.planned.kept):
            summary = "The subject is not gone. Run the script, then dbt."
            return Gate(open=False, summary=summary, waiting=tuple(residue))
        if doubtful := tuple(self._lookalikes(values)):
            summary = "The subject may not be gone. Plan again, and decide on these."
            return Gate(open=False, summary=summary, waiting=doubtful)
        bill = nothing_found(result.searched, self.planned.assets, self.id_map.unsearched)
        return Gate(open=True, summary=f"In the warehouse, {bill}")

    def _lookalikes(self, values: Identifiers) -> Iterator[str]:
        """Those that arrived after the plan, in tables that nobody was asked about."""
        held = {asset.table for asset in self.planned.assets if asset.blocker}
        for table in (table for key, table in self.id_map.tables.items() if key not in held):
            for name in self.searcher.lookalikes(self.id_map, table, values):
                yield f"{table.name}.{name} has text that may be the subject's."

    @cached_property
    def _today(self) -> tuple[IdentifierMap, list[str]]:
        return self.inventory.today(self.planned.id_map)


def erasure_plan_of(plan: Plan) -> ErasurePlan:
    """As the rehearsal left it, which may be with fewer statements than were first planned."""
    data: dict[str, Any] = plan.impact.data
    final: dict[str, Any] = plan.verification.data
    tables = {
        key: table | final.get("holders", {}).get(key, {})
        for key, table in data["atlas"]["tables"].items()
    }
    changes = {name: final[name] for name in ("assets", "changed") if name in final}
    return ErasurePlan.model_validate(
        data | changes | {"atlas": data["atlas"] | {"tables": tables}}
    )
