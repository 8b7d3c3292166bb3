"""The operation that carries out each action of a request."""

from remediation_defs.model.change import Action, Change
from remediation_defs.operations.drop_column import DropColumn
from remediation_defs.operations.operation import Operation
from remediation_defs.operations.rename_column import RenameColumn
from remediation_defs.operations.rename_table import RenameTable
from remediation_defs.operations.retype_column import RetypeColumn

_OPERATIONS: dict[Action, type[Operation]] = {
    Action.RENAME: RenameColumn,
    Action.RETYPE: RetypeColumn,
    Action.DROP: DropColumn,
    Action.RENAME_TABLE: RenameTable,
}


def operation_for(change: Change) -> Operation:
    return _OPERATIONS[change.action](change)
