"""Reading and writing remediation.yml."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from remediation_defs.model.errors import BadInput, did_you_mean
from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from remediation_defs.model.text import read_text

_LARGEST_BYTES = 5_000_000
_HEADER = (
    "# Remediation Graph. Tokens and passwords do not go here: they come from the environment.\n"
)

_Place = Sequence[str | int]


def load_settings(home: Home) -> Settings:
    path = home.settings_file
    if not path.exists():
        raise BadInput(
            "not_initialised",
            f"There is no configuration at {path}.",
            "Run `remediate init --dbt FOLDER`, or point REMEDIATION_HOME at your state folder.",
        )
    return _validate(path, _parse(path))


def save_settings(home: Home, settings: Settings) -> None:
    """Change only what differs, so that the user's comments and layout stay."""
    path = home.settings_file
    document = _parse(path) if path.exists() else CommentedMap()
    text = io.StringIO()
    if not document:
        text.write(read_text(path).rstrip("\n") + "\n" if path.exists() else _HEADER)
        document["version"] = settings.version
    elif _validate(path, document) == settings:
        return
    _merge(document, _stated(_validate(path, document)), _stated(settings))
    _yaml().dump(document, text)
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = path.resolve()  # it may be a link into a repository of configuration
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text.getvalue(), encoding="utf-8")
    draft.replace(path)


def _yaml() -> YAML:
    yaml = YAML(pure=True)
    yaml.preserve_quotes = True
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _parse(path: Path) -> CommentedMap:
    if path.stat().st_size > _LARGEST_BYTES:
        raise BadInput("bad_settings", f"{path} is over 5 MB.", "Check that it is the right file.")
    try:
        document = _yaml().load(read_text(path))
    except MarkedYAMLError as error:
        place = f"{path}, line {error.problem_mark.line + 1}"
        if isinstance(error, DuplicateKeyError):
            # The library's message goes on to quote both values.
            cause = str(error.problem).split(" with value")[0]
            raise BadInput("bad_settings", f"{place}: {cause}.", "Keep one of them.") from error
        raise BadInput("bad_settings", f"{place}: {error.problem}.", "Fix the YAML.") from error
    except (YAMLError, ValueError, RecursionError) as error:
        raise BadInput("bad_settings", f"{path} is not valid YAML: {error}.") from error
    if document is None:
        return CommentedMap()
    if not isinstance(document, CommentedMap):
        raise BadInput("bad_settings", f"{path}, line 1: expected `key: value` settings.")
    return document


def _validate(path: Path, document: CommentedMap) -> Settings:
    try:
        settings = Settings.model_validate(_plain(document))
    except ValidationError as error:
        # A mistyped key also shows up as a missing one; the mistyped one is the cause.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        line = _line(document, first["loc"])
        raise BadInput("bad_settings", f"{path}, line {line}: {_explain(first)}") from None
    names = [repository.name.lower() for repository in settings.repositories]
    for index, name in enumerate(names):
        if name in names[:index]:
            line = _line(document, ("repositories", index))
            message = f"{path}, line {line}: a second repository is named {name!r}."
            raise BadInput("bad_settings", message, "Give each its own name.")
    return settings


def _plain(node: Any, key: str = "") -> Any:
    """Ordinary values. A key with nothing under it counts as absent, except among dbt's vars."""
    if isinstance(node, dict):
        inner = {str(k): _plain(v, key if key == "vars" else k) for k, v in node.items()}
        return inner if key == "vars" else {k: v for k, v in inner.items() if v is not None}
    if isinstance(node, list):
        return [_plain(item, key) for item in node]
    if hasattr(node, "isoformat"):
        return node.isoformat()
    return next((t(node) for t in (bool, int, float, str) if isinstance(node, t)), node)


def _explain(error: ErrorDetails) -> str:
    *parents, last = error["loc"] or ("settings",)
    name = ".".join(str(part) for part in error["loc"] if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        known = _keys_at(parents)
        hint = did_you_mean(str(last), known) or f"The keys here are {', '.join(known)}."
        return f"unknown key {name}. {hint}"
    if error["type"] == "missing":
        return f"{name} is missing."
    expected = {"tuple_type": "a list", "model_type": "`key: value` settings"}.get(error["type"])
    if expected:
        return f"{name} should be {expected}."
    return f"{name}: {error['msg'].removeprefix('Value error, ').rstrip('.')}."


def _keys_at(place: _Place) -> list[str]:
    model: type[BaseModel] = Settings
    for part in place:
        if field := model.model_fields.get(str(part)):
            model = next(_models_in(field.annotation), model)
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _line(node: Any, place: _Place) -> int:
    """The line of the deepest part of this place that the file has."""
    line = 0
    with suppress(LookupError, AttributeError, TypeError):
        for part in place:
            line = node.lc.data[part][0]
            node = node[part]
    return line + 1


def _stated(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude_defaults=True)


def _merge(node: Any, old: Any, new: Any) -> Any:
    """The node, which reads as `old`, edited in place where possible to read as `new`."""
    if old == new:
        return node
    if isinstance(node, CommentedMap) and isinstance(new, dict):
        old = old or {}
        for key in old.keys() - new.keys():
            node.pop(key, None)
        for key, value in new.items():
            if value != old.get(key) or key not in old:
                node[key] = _merge(node[key], old.get(key), value) if key in node else value
        return node
    if isinstance(node, CommentedSeq) and isinstance(new, list) and len(old or ()) == len(node):
        del node[len(new) :]
        for index, item in enumerate(new):
            if index < len(node):
                node[index] = _merge(node[index], old[index], item)
            else:
                node.append(item)
        return node
    return new
