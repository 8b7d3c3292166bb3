"""Looking at the real warehouse for a case that has a plan. Everything here only reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from remediation_defs.kinds.erasure.atlas import Atlas, Identifiers
from remediation_defs.kinds.erasure.dossier import Dossier
from remediation_defs.kinds.erasure.estate import Estate
from remediation_defs.kinds.erasure.labels import read_labels
from remediation_defs.kinds.erasure.outline import read_outline
from remediation_defs.kinds.erasure.rehearsal import clean_bill
from remediation_defs.kinds.erasure.search import Searcher
from remediation_defs.model.plan import Gate, Plan


@dataclass(frozen=True)
class Check:
    estate: Estate
    dossier: Dossier
    searcher: Searcher

    @property
    def atlas(self) -> Atlas:
        return self._today[0]

    def growth(self) -> tuple[str, ...]:
        """What the plan does not cover. Rows play no part, so running the script adds nothing."""
        tables, planned = self.atlas.tables, self.dossier
        now = read_outline(self.estate, tables, read_labels(self.estate, tables), planned.roots)
        return (
            *(f"Since the plan, {name} has gone." for name in self._today[1]),
            *(f"Since the plan, {fact}" for fact in sorted(now.facts - set(planned.facts))),
        )

    def refresh(self, known: Identifiers) -> Identifiers:
        """With the keys of rows that arrived after the plan."""
        return self.searcher.resolve(self.atlas, known)

    def gate(self, values: Identifiers) -> Gate:
        sweep = self.searcher.sweep(self.atlas, values)
        if residue := sweep.residue(self.atlas, self.dossier.kept):
            summary = "The subject is not gone. Run the script, then dbt."
            return Gate(open=False, summary=summary, waiting=tuple(residue))
        if doubtful := tuple(self._lookalikes(values)):
            summary = "The subject may not be gone. Plan again, and decide on these."
            return Gate(open=False, summary=summary, waiting=doubtful)
        bill = clean_bill(sweep.searched, self.dossier.assets)
        return Gate(open=True, summary=f"In the warehouse, {bill}")

    def _lookalikes(self, values: Identifiers) -> Iterator[str]:
        """Those that arrived after the plan, in tables that nobody was asked about."""
        held = {asset.table for asset in self.dossier.assets if asset.blocker}
        for table in (table for key, table in self.atlas.tables.items() if key not in held):
            for name in self.searcher.lookalikes(self.atlas, table, values):
                yield f"{table.name}.{name} has text that may be the subject's."

    @cached_property
    def _today(self) -> tuple[Atlas, list[str]]:
        return self.estate.today(self.dossier.atlas)


def dossier_of(plan: Plan) -> Dossier:
    """With the assets as the rehearsal left them."""
    return Dossier.model_validate(plan.impact.data | {"assets": plan.verification.data["assets"]})
