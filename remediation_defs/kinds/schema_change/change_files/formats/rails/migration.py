"""Following a migration's Ruby from its syntax tree. None of it is run."""

import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import tree_sitter_ruby
from tree_sitter import Language, Node, Parser

from remediation_defs.kinds.schema_change.change_files.formats.alter_sql import text_of
from remediation_defs.kinds.schema_change.change_files.formats.rails import methods
from remediation_defs.kinds.schema_change.change_files.problems import LineError
from remediation_defs.kinds.schema_change.change_files.script import Script
from remediation_defs.kinds.schema_change.change_files.steps import CHANGES_ROWS
from remediation_defs.kinds.schema_change.change_files.tokens import UNKNOWN

_Scope = ChainMap[str, object]
_RUNS_SQL = ("execute", "exec_query", "exec_update", "exec_delete")
_RUNS_SQL_ON_CONNECTION = (*_RUNS_SQL, "update", "delete", "insert")
_WRAPPERS = (
    *("safety_assured", "transaction", "up_only", "suppress_messages", "say_with_time"),
    *("with_lock_retries", "disable_referential_integrity"),
)
_CHANGE_NOTHING = re.compile(
    r"puts|print|pp?|say|announce|write|raise|fail|require(_relative)?|sleep|rand|loop|lambda|proc"
    r"|adapter_name|format|select_\w+|quote\w*|columns|indexes|tables|foreign_keys|\w+\?|[A-Z]\w*"
)
_RUNS_OTHER_CODE = (
    "eval",
    "instance_eval",
    "migrate",
    "invoke",
    "up",
    "down",
)
_SEQUENCES = ("body_statement", "block_body", "then", "else", "parenthesized_statements")
_DEEPEST = 8


@dataclass(frozen=True)
class _Table:
    """The `t` of a `change_table` block."""

    name: object


_DIRECTION, _CONNECTION = object(), object()


def read_migration(text: str, script: Script) -> None:
    root = Parser(Language(tree_sitter_ruby.language())).parse(text.encode()).root_node
    way_out = "Correct it, or give the SQL that the migration runs."
    if root.has_error:
        faults = (node for node in _walk(root) if node.is_error or node.is_missing)
        raise LineError(_line(next(faults, root)), "This is not Ruby.", way_out)
    classes = [
        node
        for node in _walk(root)
        if node.type == "class" and "Migration" in _text(node.child_by_field_name("superclass"))
    ]
    if len(classes) != 1:
        raise LineError(1, "The file has to define one Rails migration.", way_out)
    _Migration(root, script).read(classes[0])


class _Migration:
    def __init__(self, root: Node, script: Script) -> None:
        self._script, self._depth = script, 0
        self._methods: dict[str, Node] = {}
        self._constants: _Scope = ChainMap()
        # The bodies of heredocs come later in the tree, in the order of their beginnings.
        starts = [node.start_byte for node in _walk(root) if node.type == "heredoc_beginning"]
        bodies = [node for node in _walk(root) if node.type == "heredoc_body"]
        self._heredocs = dict(zip(starts, bodies, strict=False))

    def read(self, migration: Node) -> None:
        for node in _parts(migration, "body"):
            if node.type in ("method", "singleton_method"):
                self._methods[_text(node.child_by_field_name("name"))] = node
            elif node.type == "assignment":
                self._value(node, self._constants)
        if method := self._methods.get("change") or self._methods.get("up"):
            self._enter(method, (), self._constants)
        else:
            self._script.block(_line(migration), "this class", "it has no `up` or `change` method")

    def _enter(self, node: Node, args: Sequence[object], outer: _Scope) -> object:
        """Follows a method or a block."""
        self._script.count_call(_line(node))
        if self._depth > _DEEPEST:
            self._script.block(_line(node), "this code", "it is nested too deeply")
            return UNKNOWN
        parameters, scope = _parts(node, "parameters"), outer.new_child()
        if node.type in ("block", "do_block") and not parameters:
            scope.update(dict.fromkeys(("it", "_1"), args[0] if args else UNKNOWN))
        for position, parameter in enumerate(parameters):
            is_given = parameter.type == "identifier" and position < len(args)
            for name in (each for each in _walk(parameter) if each.type == "identifier"):
                scope[_text(name)] = args[position] if is_given else UNKNOWN
        self._depth += 1
        body = node.child_by_field_name("body")
        result = self._value(body, scope) if body else None
        self._depth -= 1
        return result

    def _sequence(self, nodes: Sequence[Node], scope: _Scope) -> object:
        result: object = None
        with ExitStack() as stack:
            if any(node.type == "rescue" for node in nodes):
                stack.enter_context(self._script.under_condition())
            for node in nodes:
                result = self._value(node, scope)
                if _may_leave(node):
                    stack.enter_context(self._script.under_condition())
            return UNKNOWN if any(map(_may_leave, nodes)) else result

    def _value(self, node: Node, scope: _Scope) -> object:
        children = _children(node)
        match node.type:
            case "simple_symbol" | "hash_key_symbol":
                return _text(node).lstrip(":")
            case "string" | "bare_string" | "bare_symbol" | "delimited_symbol" | "chained_string":
                return self._string(node, scope)
            case "heredoc_beginning" if node.start_byte in self._heredocs:
                return self._string(self._heredocs[node.start_byte], scope)
            case "integer" if re.fullmatch(r"0|[1-9][\d_]*", _text(node)):
                return int(_text(node))
            case "true" | "false" | "nil":
                return {"true": True, "false": False}.get(node.type)
            case "array" | "string_array" | "symbol_array":
                return [self._value(child, scope) for child in children]
            case "self":
                return _CONNECTION
            case "hash":
                return self._arguments(children, scope)[1]
            case "constant" | "instance_variable":
                return scope.get(_text(node), UNKNOWN)
            case "identifier" if _text(node) in scope:
                return scope[_text(node)]
            case "identifier" | "call":
                return self._call(node, scope)
            case "assignment" | "operator_assignment":
                self._assign(node, self._value(children[-1], scope), scope)
                return UNKNOWN
            case "subshell":
                self._script.block(_line(node), "`...`", "it runs another program")
            case kind if kind in (*_SEQUENCES, "begin"):
                return self._sequence(children, scope)
            case "class" | "method" | "singleton_method" | "scope_resolution":
                return UNKNOWN
            case "exception_variable" | "lambda_parameters":
                scope.update({_text(child): UNKNOWN for child in children})
                return UNKNOWN
            case "for":
                scope[_text(children[0])] = UNKNOWN
        with self._script.under_condition():
            for child in children:
                self._value(child, scope)
        return UNKNOWN

    def _assign(self, node: Node, value: object, scope: _Scope) -> None:
        target = _children(node)[0]
        for name in map(_text, _walk(target)):
            owner = next((each for each in scope.maps if name in each), scope.maps[0])
            is_plain = node.type == "assignment" and name == _text(target)
            # A new variable holds this value wherever it can be used at all.
            is_known = is_plain and (self._script.certain or name not in owner)
            owner[name] = value if is_known else UNKNOWN

    def _string(self, node: Node, scope: _Scope) -> str:
        pieces = []
        for child in _children(node):
            if child.type in ("interpolation", "string"):
                inner = _children(child) if child.type == "interpolation" else [child]
                value = self._sequence(inner, scope)
                pieces.append(str(value) if isinstance(value, str | int) else UNKNOWN)
            elif child.type == "escape_sequence":
                escaped = _text(child)[1:]
                pieces.append({"n": "\n", "t": "\t", "\n": ""}.get(escaped, escaped))
            elif child.type != "heredoc_end":
                pieces.append(_text(child))
        return "".join(pieces)

    def _arguments(
        self, nodes: Sequence[Node], scope: _Scope
    ) -> tuple[list[object], dict[str, object]]:
        args: list[object] = []
        options: dict[str, object] = {}
        for node in nodes:
            if node.type == "pair":
                key, *value = (self._value(child, scope) for child in _children(node))
                options[text_of(key)] = value[0] if value else scope.get(text_of(key), UNKNOWN)
            elif node.type == "hash_splat_argument":
                options[UNKNOWN] = UNKNOWN
            elif node.type == "splat_argument" and _children(node):
                spread = self._value(_children(node)[0], scope)
                args += spread if isinstance(spread, list) else [UNKNOWN]
            elif isinstance(given := self._value(node, scope), dict):
                options |= given
            else:
                args.append(given)
        return args, options

    def _call(self, node: Node, scope: _Scope) -> object:
        name = _text(node.child_by_field_name("method") if node.type == "call" else node)
        target, block = node.child_by_field_name("receiver"), node.child_by_field_name("block")
        is_own = target is None or target.type == "self"
        receiver = _CONNECTION if target is None or is_own else self._value(target, scope)
        args, options = self._arguments(_parts(node, "arguments"), scope)
        if name in ("connection", "lease_connection"):
            return _CONNECTION
        if is_own and name in self._methods:
            return self._enter(self._methods[name], args, self._constants)
        if name in ("squish", "strip", "freeze", "chomp", "strip_heredoc", "to_s", "to_sym"):
            return receiver
        if isinstance(receiver, _Table):
            name, args = methods.method_of_table(name), [receiver.name, *args]
        if block and self._follow_block(name, receiver, args, block, scope):
            return UNKNOWN
        if receiver is _CONNECTION or isinstance(receiver, _Table):
            self._schema_method(_line(node), name, args, options)
            if name == "create_table":
                return UNKNOWN  # its block only describes the new table
        elif name in _RUNS_SQL:
            self._script.run(_line(node), text_of(args[0] if args else None))
        elif name in _RUNS_OTHER_CODE or _CONNECTION in args or methods.statements(name, args, {}):
            self._script.block(_line(node), name, "it runs code that is not in this file")
        elif re.match(r"(update|delete|destroy|create|save|insert|upsert)(_all|!|$)", name):
            self._script.pass_over(_line(node), name, CHANGES_ROWS)
        if block:
            with self._script.under_condition():
                self._enter(block, (), scope)
        return UNKNOWN

    def _follow_block(
        self, name: str, receiver: object, args: Sequence[object], block: Node, scope: _Scope
    ) -> bool:
        """Follows a block if it is known how often it runs, and with what."""
        runs: list[Sequence[object]]
        if receiver is _DIRECTION:
            runs = [()] if name == "up" else []
        elif name == "change_table":
            runs = [[_Table(args[0] if args else None)]]
        elif name == "reversible":
            runs = [[_DIRECTION]]
        elif name in _WRAPPERS:
            runs = [()]
        elif name in ("each", "each_pair") and isinstance(receiver, list | dict):
            if any(each.type == "break" for each in _walk(block)):
                return False
            items = receiver.items() if isinstance(receiver, dict) else receiver
            spreads = len(_parts(block, "parameters")) > 1
            runs = [i if spreads and isinstance(i, list | tuple) else [i] for i in items]
        else:
            return False
        for values in runs:
            self._enter(block, values, scope)
        return True

    def _schema_method(
        self, line: int, name: str, args: Sequence[object], options: dict[str, object]
    ) -> None:
        if name in _RUNS_SQL_ON_CONNECTION:
            self._script.run(line, text_of(args[0] if args else None))
        elif name in methods.HARMLESS:
            self._script.pass_over(line, name)
        elif (statements := methods.statements(name, args, options)) is not None:
            for sql in statements:
                self._script.run(line, sql, restates=name == "change_column")
        elif not _CHANGE_NOTHING.fullmatch(name) and name not in _WRAPPERS:
            self._script.block(line, name)


def _may_leave(node: Node) -> bool:
    """Whether it can skip the statements after it. `next` leaves only its own block."""
    if node.type in ("block", "do_block"):
        return any(each.type == "return" for each in _walk(node))
    return node.type in ("return", "next", "break") or any(map(_may_leave, node.named_children))


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from _walk(child)


def _children(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type not in ("comment", "heredoc_body")]


def _parts(node: Node, field: str) -> list[Node]:
    found = node.child_by_field_name(field)
    return _children(found) if found else []


def _text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def _line(node: Node) -> int:
    return node.start_point[0] + 1
