"""Where the subject's own rows record more of their email addresses."""

from collections.abc import Callable, Iterator, Mapping

from sqlglot import exp

from remediation_defs.kinds.erasure import naming
from remediation_defs.kinds.erasure.identifier_map import (
    NEARBY_ADDRESSES,
    OWN_ADDRESSES,
    SPELLINGS,
    ColumnRef,
    Lookup,
    Table,
    is_plain_text,
)
from remediation_defs.kinds.erasure.queries import column


def address_lookups(
    tables: Mapping[str, Table], anchor: ColumnRef, sql: Callable[[exp.Expr], str]
) -> Iterator[Lookup]:
    """An `old_email` is the subject's, and is masked everywhere. Any other is only reported."""
    # A hash of `Ann@Example.com` is not a hash of the subject as it was typed.
    yield Lookup(identity=SPELLINGS, table=anchor[0], expression=sql(column(anchor[1])))
    for table in (each for each in tables.values() if each.stores_rows and each.leading):
        claimed = {holder.column for holder in table.claims}
        for name, kind in table.columns.items():
            if (
                not is_plain_text(kind)
                or name in claimed
                or naming.is_role(name, tables[anchor[0]])
            ):
                continue
            is_own = naming.records_own_address(name, table)
            is_own |= table.key == anchor[0] and naming.is_plain_address(name)
            identity = OWN_ADDRESSES if is_own else NEARBY_ADDRESSES
            expression = sql(column(name))
            yield Lookup(identity=identity, table=table.key, expression=expression, addresses=True)
