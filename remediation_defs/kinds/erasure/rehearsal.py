"""The proof: run the script on a copy, rebuild, search, and compare everyone else's rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlglot import exp

from remediation_defs.impact.ordering import distances
from remediation_defs.kinds.erasure.atlas import Form, Identifiers, Table
from remediation_defs.kinds.erasure.bench import Bench
from remediation_defs.kinds.erasure.blockers import blocker
from remediation_defs.kinds.erasure.dossier import Asset, Dossier
from remediation_defs.kinds.erasure.queries import Builder, bind, column, either, unless
from remediation_defs.kinds.erasure.script import Script, Statement
from remediation_defs.kinds.erasure.search import Searcher, rows
from remediation_defs.kinds.erasure.secrecy import Censor
from remediation_defs.model.consumer import Proof
from remediation_defs.model.errors import Failure
from resources.dbt.project import Outcome
from resources.sandbox.interface import Capture, SqlError, TimeLimit


@dataclass
class Result:
    assets: list[Asset]
    proofs: dict[str, tuple[Proof, ...]] = field(default_factory=dict)  # by table
    limits: dict[str, tuple[str, ...]] = field(default_factory=dict)
    counts: list[int] = field(default_factory=list)  # by statement
    blockers: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Rehearsal:
    bench: Bench
    dossier: Dossier
    script: Script
    values: Identifiers
    censor: Censor

    def prove(self) -> Result:
        dossier, sandbox, result = self.dossier, self.bench.sandbox, Result([*self.dossier.assets])
        progress = self.bench.estate.services.progress
        result.notes += self.constrain()
        progress(f"Rebuilding {len(dossier.rebuilt)} models as they are, to compare with")
        sandbox.fork("untouched")
        built = self.bench.rebuild(dossier.rebuilt)
        baseline = self._others(key for key in dossier.rebuilt if built[key].ok)
        sandbox.use("main")
        sandbox.discard("untouched")
        progress("Running the script on the copy, rebuilding, and searching it")
        try:
            self._run_and_compare(result)
        except Failure as error:
            if error.code != "script_failed":
                raise
            result.blockers.append(str(error))
            return result
        outcomes = self.bench.rebuild(dossier.rebuilt)
        for place, asset in enumerate(result.assets):
            if asset.table in outcomes:
                before = baseline.get(asset.table)
                result.assets[place] = self._judge(asset, outcomes[asset.table], before, result)
        self._search(result)
        return result

    def constrain(self) -> list[str]:
        lacking = ", ".join(self.bench.constrain(self.dossier.changed))
        return [f"The rehearsal ran without the constraints of {lacking}."] * bool(lacking)

    def run(self) -> list[int]:
        """How many rows each statement changed."""
        counts = []
        for transaction in self.script.transactions:
            self.bench.query("BEGIN", database=transaction.database)
            counts += [self._execute(statement) for statement in transaction.statements]
            self._attempt("COMMIT", (), transaction.statements[-1])
        return counts

    def _execute(self, statement: Statement) -> int:
        values = bind(self.dossier.atlas, statement.parameters, self.values)
        if self.script.dialect == "duckdb":
            return int(self._attempt(statement.sql, values, statement)[0][0])
        return len(self._attempt(f"{statement.sql} RETURNING 1", values, statement))

    def _attempt(
        self, sql: str, values: Iterable[object], statement: Statement
    ) -> list[tuple[int, ...]]:
        try:
            return self.bench.query(sql, list(values), database=statement.database)
        except TimeLimit:
            raise
        except SqlError as error:
            cause = self.censor.theirs(error.message)
        place = ".".join(filter(None, (statement.table, statement.masks)))
        raise Failure(
            "script_failed",
            f"The statement for {place} failed on the copy: {cause.rstrip('.')}.",
            "Mend that, or list the table under erasure.manual.",
        )

    def _run_and_compare(self, result: Result) -> None:
        """Tables with a foreign key into the changed ones are watched too, for cascades."""
        atlas, changed = self.dossier.atlas, set(self.dossier.changed)
        watched = [
            table
            for key, table in atlas.tables.items()
            if key in changed or any(changed & set(each) for each in table.references.values())
        ]
        before = [
            (self._capture(t, t.key in changed, True), self._capture(t, t.key in changed, False))
            for t in watched
        ]
        result.counts = self.run()
        for table, (staying, untouched) in zip(watched, before, strict=True):
            after = self._capture(table, False, True)
            masked = {*table.texts, *(holder.column for holder in table.mentions)}
            pairs = [(n, n) for n, name in enumerate(table.columns) if name not in masked]
            compare = self.bench.sandbox.compare
            same = compare(staying, after, pairs).same if pairs else staying.rows == after.rows
            if not same or compare(untouched, after).lost:
                result.blockers.append(f"The script changes other people's rows in {table.name}.")
            elif untouched.rows:
                result.proofs[table.key] = (Proof.SAME_ROWS,)

    def _others(self, keys: Iterable[str]) -> dict[str, Capture]:
        """Only where rows are people's. An aggregate is expected to change."""
        present = self.bench.sandbox.tables()
        tables = (self.dossier.atlas.tables[key] for key in keys)
        return {
            table.key: self._capture(table, True, False)
            for table in tables
            if table.owners
            and {c.name for c in present.get(table.relation, ())} >= {*table.columns}
        }

    def _capture(self, table: Table, without_own: bool, with_mentions: bool) -> Capture:
        build = Builder(self.dossier.atlas, table)
        tests = [build.any_of(table.owners)] if without_own else []
        if not with_mentions:
            tests += [build.any_of(table.mentions), *map(build.contains, table.texts)]
        query: exp.Select = build.select(*map(column, table.columns)).where(unless(either(tests)))
        values = bind(self.dossier.atlas, build.parameters, self.values)
        return self.bench.capture(build.sql(query), values, table.relation)

    def _judge(self, asset: Asset, built: Outcome, before: Capture | None, result: Result) -> Asset:
        key, table = asset.table, self.dossier.atlas.tables[asset.table]
        if not built.ok:
            cause = self.censor.theirs(built.message) or built.status
            return asset.blocked(blocker("build_failed", f"It did not build on the copy: {cause}."))
        proved, result.proofs[key] = result.proofs.get(key, ()), (Proof.BUILDS,)
        after = self._others([key]).get(key)
        if before is None or after is None:
            result.proofs[key] += proved
            return asset
        compare = self.bench.sandbox.compare
        if not (difference := compare(before, after)).lost:
            result.proofs[key] += (Proof.SAME_ROWS,) if before.rows else ()
            return asset
        pairs = [
            (n, n) for n, name in enumerate(table.columns) if table.holder(name) in table.owners
        ]
        if lost := compare(before, after, pairs).lost:
            cause = f"Without the subject, it loses {rows(lost)} of other people's."
            return asset.blocked(blocker("changes_others", cause))
        names = ", ".join(difference.columns) or "some columns"
        result.limits[key] = (f"Other people's rows stay, but the rebuild recomputes {names}.",)
        return asset

    def _search(self, result: Result) -> None:
        atlas, present = self.dossier.atlas, self.bench.sandbox.tables()
        kept, tables = self.dossier.kept, {}
        for key, table in atlas.tables.items():
            # A rebuild may give other columns, and PostgreSQL drops the views on what it replaces.
            if columns := {each.name: each.type for each in present.get(table.relation, ())}:
                tables[key] = table.model_copy(update={"columns": columns, "source": ""})
            elif key not in kept and (table.stores_rows or table.form is Form.FILE):
                result.blockers.append(f"{table.name} could not be copied, so it was not searched.")
        atlas = atlas.model_copy(update={"tables": tables})
        sweep = Searcher(self.bench, self.censor).sweep(atlas, self.values)
        fed = distances(dict.fromkeys(kept, 0), self.bench.estate.reads)
        for place, asset in enumerate(result.assets):
            if asset.table in sweep.hits and fed.get(asset.table):
                names = ", ".join(sweep.hits[asset.table])
                cause = f"It reads rows that are kept, so the subject stays in {names}."
                result.assets[place] = asset.blocked(blocker("reads_kept_rows", cause), kept=True)
        kept = {asset.table for asset in result.assets if asset.kept}
        residue = sweep.residue(atlas, kept)
        result.blockers += [f"After the script and a rebuild, {each}" for each in residue]
        if not residue:
            result.notes.append(f"On the copy: {clean_bill(sweep.searched, result.assets)}")


def clean_bill(searched: int, assets: Iterable[Asset]) -> str:
    """The one way to say that a search found nothing. It never hides what was left out."""
    kept = ", ".join(asset.consumer.name for asset in assets if asset.kept)
    said = f"a search of {searched} tables and views found no trace of the subject"
    return f"{said} outside {kept}, where it stays or may." if kept else f"{said}."
