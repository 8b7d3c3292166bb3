"""Names each identity, and keeps the lookup that gives its values."""

from sqlglot import exp

from remediation_defs.kinds.erasure.identifier_map import IdentifierMap, Link, Lookup, Table
from remediation_defs.kinds.erasure.queries import column


class Identities:
    def __init__(self, start: IdentifierMap) -> None:
        self._start = start
        self.lookups: dict[str, Lookup] = {}
        self.personal = {start.subject}

    def register(self, table: Table, name: str, home: Table, tree: exp.Expr) -> str:
        identity = self.name(table, name)
        lookup = Lookup(identity=identity, table=home.key, expression=self.sql(tree))
        if self.lookups.setdefault(identity, lookup) != lookup:  # another branch of a union
            identity = f"{identity} from {home.name}"
            self.lookups[identity] = lookup.model_copy(update={"identity": identity})
        return identity

    def register_key(self, link: Link) -> str:
        """The identity of a link's key in its parent, under the link's conditions."""
        parent, names = self._start.tables[link.parent], link.parent_columns
        parts = (link.parent_sql or names[0], *names[1:])
        name = f"({', '.join(parts)})" if len(parts) > 1 else parts[0]
        name += f" where {' and '.join(link.parent_filter)}" if link.parent_filter else ""
        identity = f"{self.name(parent, name)} as a key"
        self.lookups[identity] = Lookup(
            identity=identity,
            table=parent.key,
            expression=link.parent_sql or self.sql(column(names[0])),
            also=names[1:],
            where=link.parent_filter,
        )
        return identity

    def name(self, table: Table, name: str) -> str:
        if (table.key, name) == self._start.anchor:
            return self._start.subject
        home = self._start.anchor_table.relation.database
        return f"{table.name if table.relation.database == home else table.relation}.{name}"

    def sql(self, tree: exp.Expr) -> str:
        return tree.sql(self._start.dialect, comments=False)
