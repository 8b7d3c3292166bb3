"""Reading and writing remediation.yml."""

import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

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
from resources.atomic import replace_file

_LARGEST_BYTES = 5_000_000
_MOST_VALUES = 500_000  # with aliases written out, which can multiply a small file
# A password, or one of GitHub's tokens as the user name.
_CREDENTIALS = re.compile(r"\s*https?://([^/]*:[^/]*|(gh[a-z]_|github_pat_)[^/]*)@", re.IGNORECASE)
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
    document = _parse(path)
    settings = _validate(path, document)
    _ensure_no_credentials(path, document, settings)
    return settings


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
    # It may be a link into a repository of configuration.
    replace_file(path.resolve(), text.getvalue().encode(), keep_mode=True)


def _yaml() -> YAML:
    yaml = YAML(pure=True)
    yaml.preserve_quotes = True
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _parse(path: Path) -> CommentedMap:
    try:
        document = _yaml().load(read_text(path, _LARGEST_BYTES))
        if next(islice(_values(document), _MOST_VALUES, None), None):
            message = f"{path} holds over {_MOST_VALUES:,} values once its aliases are written out."
            raise BadInput("bad_settings", message, "Use fewer aliases.")
    except MarkedYAMLError as error:
        place = f"{path}, line {error.problem_mark.line + 1}"
        if isinstance(error, DuplicateKeyError):
            # The library's message goes on to quote both values.
            cause = str(error.problem).split(" with value")[0]
            raise BadInput("bad_settings", f"{place}: {cause}.", "Keep one of them.") from error
        raise BadInput("bad_settings", f"{place}: {error.problem}.", "Fix the YAML.") from error
    except RecursionError:
        raise BadInput("bad_settings", f"{path} nests too deeply.", "Fix the YAML.") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise BadInput("bad_settings", f"{path} is not valid YAML: {error}.") from error
    if document is None:
        return CommentedMap()
    if not isinstance(document, CommentedMap):
        raise BadInput("bad_settings", f"{path}, line 1: expected `key: value` settings.")
    return document


def _values(node: Any) -> Iterator[tuple[Any]]:
    yield (node,)
    if isinstance(node, dict | list):
        for inner in node.values() if isinstance(node, dict) else node:
            yield from _values(inner)


def _validate(path: Path, document: CommentedMap) -> Settings:
    try:
        settings = Settings.model_validate(_respelled(_plain(document), Settings))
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


def _ensure_no_credentials(path: Path, document: CommentedMap, settings: Settings) -> None:
    """git gets the location as an argument, and repeats it in its errors."""
    for index, repository in enumerate(settings.repositories):
        if _CREDENTIALS.match(repository.location):
            line = _line(document, ("repositories", index, "location"))
            raise BadInput(
                "secret_in_location",
                f"{path}, line {line}: the location holds a password or a token.",
                "Remove it, and set GITHUB_TOKEN or use a git credential helper.",
            )


def _respelled(value: Any, annotation: Any) -> Any:
    """Our keys and fixed choices in our letter case. The user's own names keep theirs."""
    if isinstance(value, list):
        return [_respelled(item, annotation) for item in value]
    if isinstance(value, str) and get_origin(annotation) is Literal:
        return _spelling(value, get_args(annotation))
    model = next(_models_in(annotation), None)
    if not isinstance(value, dict) or not model or get_origin(annotation) is dict:
        return value
    fields, result = model.model_fields, dict(value)
    for key in value:
        name = _spelling(key, fields)
        # A second spelling of one key stays as it is, to be reported.
        if name in fields and (name == key or name not in result):
            result[name] = _respelled(result.pop(key), fields[name].annotation)
    return result


def _spelling(name: Any, known: Collection[Any]) -> Any:
    if name in known:
        return name
    return next((each for each in known if str(each).lower() == str(name).lower()), name)


def _plain(node: Any, key: str = "") -> Any:
    """Ordinary values. A key with nothing under it counts as absent, except among dbt's vars."""
    if isinstance(node, dict):
        inner = {
            str(k): _plain(v, key if key == "vars" else str(k).lower()) for k, v in node.items()
        }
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
    if error["type"] == "string_pattern_mismatch" and name in ("namespace", "repositories.name"):
        return f"{name}: start with a letter, and use only ASCII letters, digits, `_`, `.` and `-`."
    if error["type"] == "string_type" and isinstance(error["input"], int | float):
        return f"{name} should be text. Put the value in quotes."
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
            written = _spelling(part, node) if isinstance(node, dict) else part
            line = node.lc.data[written][0]
            node = node[written]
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
            node.pop(_spelling(key, node), None)
        for key, value in new.items():
            if value != old.get(key) or key not in old:
                at = _spelling(key, [each for each in node if each == key or each not in new])
                node[at] = _merge(node[at], old.get(key), value) if at in node else value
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
