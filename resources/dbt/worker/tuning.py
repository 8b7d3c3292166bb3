"""Takes work out of dbt that serves only its logs, or that it repeats. No result changes."""

import multiprocessing
from collections import deque
from functools import cache, lru_cache
from types import CodeType
from typing import Any

# The only events that say more than the exception that follows them.
complaints: deque[str] = deque(maxlen=5)


def tune() -> None:
    import dbt.mp_context

    # dbt only takes locks from this context. Those of `spawn` start a tracker process.
    dbt.mp_context._MP_CONTEXT = multiprocessing.get_context("fork")
    _drop_events()
    _remember_templates()
    _flatten_macros_at_once()
    _share_the_empty_table()
    _skip_schema_defaults()


def _drop_events() -> None:
    from dbt_common.events.base_types import BaseEvent
    from dbt_common.events.event_manager import EventManager

    build, read = BaseEvent.__init__, BaseEvent.__getattr__

    def postpone(event: Any, *arguments: Any, **fields: Any) -> None:
        vars(event)["postponed"] = (arguments, fields)

    def build_and_read(event: Any, name: str) -> Any:
        if postponed := vars(event).pop("postponed", None):
            build(event, *postponed[0], **postponed[1])
        return read(event, name)

    def fire(manager: Any, event: Any, level: Any = None, *_: Any, **__: Any) -> None:
        if level == "error" and type(event).__name__ == "SemanticValidationFailure":
            complaints.append(event.message())

    BaseEvent.__init__, BaseEvent.__getattr__ = postpone, build_and_read
    EventManager.fire_event = fire


def _remember_templates() -> None:
    """dbt compiles a template again each time that it renders one."""
    from dbt_common.clients import jinja

    compile_anew = jinja.MacroFuzzEnvironment.compile

    @lru_cache(maxsize=4096)
    def compiled(source: str, native: bool) -> CodeType:
        code: CodeType = compile_anew(jinja.get_environment(native=native), source)
        return code

    def compile_once(environment: Any, source: Any, *arguments: Any, **options: Any) -> Any:
        if arguments or options or not isinstance(source, str):
            return compile_anew(environment, source, *arguments, **options)
        return compiled(source, isinstance(environment, jinja.NativeSandboxEnvironment))

    jinja.MacroFuzzEnvironment.compile = compile_once


def _flatten_macros_at_once() -> None:
    """Each context looks up its hundreds of macros one by one, through five namespaces."""
    from dbt.context.macros import MacroNamespace
    from dbt.context.manifest import ManifestContext

    one_by_one = ManifestContext.to_dict

    def to_dict(context: Any) -> Any:
        if not isinstance(context.namespace, MacroNamespace):
            return one_by_one(context)
        members = super(ManifestContext, context).to_dict()
        for namespace in reversed([*context.namespace._search_order()]):
            members.update(namespace)
        return members

    ManifestContext.to_dict = to_dict


def _share_the_empty_table() -> None:
    """Every statement makes one, and each of those builds a date parser."""
    from dbt_common.clients import agate_helper

    agate_helper.empty_table = cache(agate_helper.empty_table)


def _skip_schema_defaults() -> None:
    """dbt validates with JSON schemas, and mashumaro compiles a class for each default in them.

    A schema's defaults only document it. Validation never reads them.
    """
    from mashumaro.jsonschema import schema

    if hasattr(schema, "_default"):
        setattr(schema, "_default", lambda *_, **__: None)  # noqa: B010
