"""The settings that say what happens to a table's rows, and how stored copies follow them."""

from collections.abc import Mapping

from remediation_defs.kinds.erasure.flows import Flow
from remediation_defs.kinds.erasure.identifier_map import Form, Table
from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.kinds.erasure.labels import Labels
from remediation_defs.model.errors import BadInput


class Policy:
    def __init__(self, inventory: Inventory, labels: Mapping[str, Labels]) -> None:
        settings, self._labels = inventory.settings, labels
        self.masked = {inventory.column_ref(text) for text in settings.mask}
        self._placeholders = {
            inventory.column_ref(text): str(value) for text, value in settings.placeholders.items()
        }
        self._anonymised: dict[str, set[str]] = {}
        for text, names in settings.anonymise.items():
            table = inventory.find(text)
            if not table.stores_rows:
                raise BadInput(
                    "anonymise_is_derived",
                    f"erasure.anonymise lists {table.name}, whose rows are not stored there.",
                    "List the source table, seed, snapshot or incremental model that keeps them.",
                )
            self._anonymised[table.key] = {inventory.column(table, name) for name in names}

    def applied(self, table: Table, flow: Flow | None, tables: Mapping[str, Table]) -> Table:
        """A model whose rows are those of an anonymised table keeps them too."""
        listed = self._anonymised.get(table.key)
        if flow and table.form is not Form.RAW:
            origins = {name: flow.copies(name) for name in table.columns}
            own = {o.table for found in origins.values() for o in found if not o.joined}
            sources = [tables[key] for key in own - {table.key} if tables[key].claims]
            if listed is not None or (sources and not any(each.deletes for each in sources)):
                listed = set(listed or ()) | {
                    name
                    for name, found in origins.items()
                    for origin in found
                    if origin.table != table.key and _is_erased(tables[origin.table], origin.inputs)
                }
        if listed is not None:
            listed = listed | set(self._labels[table.key].personal_columns)
        placeholders = {n: v for (key, n), v in self._placeholders.items() if key == table.key}
        anonymise = None if listed is None else tuple(sorted(listed))
        return table.model_copy(update={"anonymise": anonymise, "placeholders": placeholders})


def _is_erased(source: Table, names: list[str]) -> bool:
    """Whether a value that was copied from these columns of the subject's row is gone there."""
    return source.deletes or bool(set(source.cleared) & set(names))
