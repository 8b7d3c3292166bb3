"""The script as people review it, and as a database's own client runs it."""

from collections.abc import Callable, Iterator, Sequence

from remediation_defs.kinds.erasure.identifier_map import Table
from remediation_defs.model.values import Value
from remediation_defs.report.escape import one_line
from resources.engines.registry import sandbox_engine

Bound = Sequence[str | list[str]]


class Statement(Value):
    database: str
    table: str
    masks: str  # the columns that it clears; empty if it deletes rows
    sql: str
    parameters: tuple[str, ...]  # what $1, $2 and so on stand for

    def is_on(self, table: Table) -> bool:
        return (self.database, self.table) == (table.relation.database, table.name)


class Transaction(Value):
    database: str
    statements: tuple[Statement, ...]


class Script(Value):
    dialect: str
    transactions: tuple[Transaction, ...]

    @property
    def statements(self) -> list[Statement]:
        return [each for transaction in self.transactions for each in transaction.statements]

    @property
    def databases(self) -> list[str]:
        return sorted({transaction.database for transaction in self.transactions})

    def lines(self) -> Iterator[str]:
        for transaction in self.transactions:
            yield "BEGIN;"
            for statement in transaction.statements:
                names = (f"${n} = {name}" for n, name in enumerate(statement.parameters, 1))
                yield f"-- {one_line(', '.join(names))}\n{statement.sql};"
            yield "COMMIT;"

    def text(self, migration_id: str) -> str:
        head = (
            f"-- {migration_id}, for {self.dialect}. This file holds no identifier.",
            f"-- `remediate script {migration_id} --bind` gives it with its parameters bound.",
        )
        return "\n".join((*head, *self.lines(), ""))

    def bound(self, bind: Callable[[Sequence[str]], Bound], database: str = "") -> str:
        """Values travel as hexadecimal, so no client, encoding or setting can read one as SQL."""
        lines = list(sandbox_engine(self.dialect).stop_on_error)
        for transaction in self.transactions:
            if database in ("", transaction.database):
                lines.append("BEGIN;")
                for statement in transaction.statements:
                    values = ", ".join(map(self._value, bind(statement.parameters)))
                    lines += [f"PREPARE erasure AS {statement.sql};", f"EXECUTE erasure({values});"]
                    lines.append("DEALLOCATE erasure;")
                lines.append("COMMIT;")
        return "\n".join((*lines, ""))

    def _value(self, value: str | list[str]) -> str:
        if isinstance(value, str):
            return sandbox_engine(self.dialect).text_from_hex(value.encode().hex())
        return f"CAST(ARRAY[{', '.join(map(self._value, value))}] AS TEXT[])"
