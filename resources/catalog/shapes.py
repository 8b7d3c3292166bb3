"""Checks an aspect against the Avro schema that the SDK ships, and puts it in the API's form.

The SDK's generated classes do the same job some twenty times slower, after a slow import.
"""

import json
import re
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from resources.catalog.port import Json
from resources.catalog.urns import entity_type, key_parts

_Check = Callable[[Any], Any]

_URN_BYTES = 512
_STRAY = re.compile("[\u241f\ud800-\udfff]")
_LARGEST = {"int": 2**31, "long": 2**63, "float": 1e308, "double": 1e308}
_KEY_PARTS = {
    **dict.fromkeys(("dataset", "dataFlow", "mlModel", "mlModelGroup", "mlModelDeployment"), 3),
    **dict.fromkeys(("chart", "dashboard", "dataJob", "schemaField", "mlFeatureTable"), 2),
    **dict.fromkeys(("mlFeature", "mlPrimaryKey"), 2),
}
_PRIMITIVES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "bytes": (str,),
    "boolean": (bool,),
    "int": (int,),
    "long": (int,),
    "float": (int, float),
    "double": (int, float),
}
# Aspects whose record is not simply the aspect's name with a capital.
_RECORDS = {
    "propertyDefinition": "StructuredPropertyDefinition",
    "mlModelCaveatsAndRecommendations": "CaveatsAndRecommendations",
    "mlModelEthicalConsiderations": "EthicalConsiderations",
    "mlModelEvaluationData": "EvaluationData",
    "mlModelMetrics": "Metrics",
    "mlModelQuantitativeAnalyses": "QuantitativeAnalyses",
    "mlModelTrainingData": "TrainingData",
}


class Misshapen(ValueError):
    """A value breaks its schema. The path is filled in on the way out."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str] = []

    def __str__(self) -> str:
        return f"/{'/'.join(self.path)} {self.args[0]}" if self.path else str(self.args[0])


def conform(aspect: str, value: Any, *, trim: bool = False) -> Json:
    """A checked copy, without nulls and with the API's union names. `trim` drops unknown fields."""
    conformed: Json = _checker(aspect, trim)(value)
    return conformed


def aspect_of_record(record: str) -> str:
    """The aspect that a snapshot calls by a name such as `com.linkedin.common.Status`."""
    name = record.rpartition(".")[2].lower()
    return str(_schema(name).get("Aspect", {}).get("name", name)) if name in _files() else name


@lru_cache(maxsize=65536)
def check_urn(urn: str) -> str:
    try:
        parts = key_parts(urn)
    except ValueError as error:
        raise Misshapen(f"is invalid: {error}") from None
    kind = entity_type(urn)
    expected = _KEY_PARTS.get(kind)
    if urn != urn.strip() or _STRAY.search(urn) or not all(parts):
        raise Misshapen(f"is invalid: {urn!r} has an empty part or a stray character")
    if expected and len(parts) != expected:
        raise Misshapen(f"is invalid: the key of {urn!r} must have {expected} parts")
    if kind != "schemaField" and len(urn) > 40 and len(quote_plus(urn)) > _URN_BYTES:
        raise Misshapen(f"is invalid: {urn!r} is over {_URN_BYTES} bytes once URL-encoded")
    if kind == "dataset":
        if entity_type(parts[0]) != "dataPlatform":
            raise Misshapen(f"is invalid: {urn!r} does not begin with a platform's URN")
        if parts[2].upper() not in _environments():
            raise Misshapen(f"is invalid: {urn!r} does not end with an environment, such as PROD")
    return urn


@cache
def _files() -> dict[str, Path]:
    package = find_spec("datahub")
    assert package and package.origin, "acryl-datahub is a dependency"
    folder = Path(package.origin).parent / "metadata" / "schemas"
    return {path.stem.lower(): path for path in folder.glob("*.avsc")}


@cache
def _schema(record: str) -> Json:
    schema: Json = json.loads(_files()[record.lower()].read_bytes())
    return schema


@cache
def _environments() -> frozenset[str]:
    origin = next(f for f in _schema("DatasetKey")["fields"] if f["name"] == "origin")
    return frozenset(origin["type"]["symbols"])


@cache
def _checker(aspect: str, trim: bool) -> _Check:
    return _Compiler(trim).compile(_schema(_RECORDS.get(aspect, aspect)))


def _api_name(name: str) -> str:
    return name.replace(".pegasus2avro", "")


def _member_name(schema: Any) -> str:
    if isinstance(schema, str):
        return _api_name(schema)
    if "name" in schema:
        return _api_name(f"{schema['namespace']}.{schema['name']}")
    return str(schema["type"])


def _inside(step: object, check: _Check, value: Any) -> Any:
    try:
        return check(value)
    except Misshapen as error:
        error.path.insert(0, str(step))
        raise


def _of_type(name: str, types: tuple[type, ...]) -> _Check:
    largest = _LARGEST.get(name)

    def check(value: Any) -> Any:
        if type(value) not in types:
            raise Misshapen(f"must be of type {name}")
        if largest and not -largest <= value < largest:
            raise Misshapen(f"is out of the range of the type {name}")
        return value

    return check


_text, _array, _object = (
    _of_type(*pair) for pair in (("string", (str,)), ("array", (list,)), ("object", (dict,)))
)


class _Compiler:
    """Turns a schema into nested functions, once."""

    def __init__(self, trim: bool) -> None:
        self._trim = trim
        self._named: dict[str, _Check] = {}

    def compile(self, schema: Any, urns: bool = False) -> _Check:
        if isinstance(schema, list):
            return self._union(schema, urns)
        if schema == "string" and urns:
            return lambda value: check_urn(_text(value))
        if isinstance(schema, str):
            if schema in _PRIMITIVES:
                return _of_type(schema, _PRIMITIVES[schema])
            # Looked up late, because a record may refer to itself.
            name = _api_name(schema)
            return lambda value: self._named[name](value)
        if schema["type"] == "array":
            item = self.compile(schema["items"], urns)
            return lambda value: [_inside(i, item, v) for i, v in enumerate(_array(value))]
        if schema["type"] == "map":
            entry = self.compile(schema["values"])
            return lambda value: {
                k: _inside(k, entry, v) for k, v in _object(value).items() if v is not None
            }
        if schema["type"] in ("record", "enum"):
            check = self._record(schema) if schema["type"] == "record" else self._enum(schema)
            self._named[_member_name(schema)] = check
            return check
        return self.compile(schema["type"], urns)

    def _enum(self, schema: Json) -> _Check:
        def check(value: Any) -> Any:
            if value not in schema["symbols"]:
                raise Misshapen(f"must be one of {', '.join(schema['symbols'])}")
            return value

        return check

    def _record(self, schema: Json) -> _Check:
        fields = {f["name"]: self.compile(f["type"], "Urn" in f) for f in schema["fields"]}
        # The discriminator exists only in Avro, which has no unions with named members.
        required = {f["name"] for f in schema["fields"] if "default" not in f}
        required.discard("fieldDiscriminator")

        def check(value: Any) -> Json:
            result = {}
            for name, member in _object(value).items():
                if member is None or name == "fieldDiscriminator":
                    continue
                if name in fields:
                    result[name] = _inside(name, fields[name], member)
                elif not self._trim:
                    raise Misshapen(f"has the unknown field {name}")
            if not required <= result.keys():
                raise Misshapen(f"lacks {', '.join(sorted(required - result.keys()))}")
            return result

        return check

    def _union(self, schemas: list[Any], urns: bool) -> _Check:
        members = {_member_name(s): self.compile(s, urns) for s in schemas if s != "null"}
        if "null" in schemas and len(members) == 1:
            return self._optional(*next(iter(members.items())))

        def check(value: Any) -> Json:
            if isinstance(value, dict) and len(value) == 1:
                ((name, member),) = value.items()
                name = _api_name(name)
            else:
                member = value
                fitting = (n for n in members if type(value) in _PRIMITIVES.get(n, ()))
                name = next(fitting, "")
            if name not in members:
                raise Misshapen(f"must be an object with one of the keys {', '.join(members)}")
            return {name: members[name](member)}

        return check

    def _optional(self, name: str, member: _Check) -> _Check:
        """Avro's JSON may wrap an optional value in its type's name. The API never does."""

        def check(value: Any) -> Any:
            if type(value) is dict and len(value) == 1 and _api_name(next(iter(value))) == name:
                value = next(iter(value.values()))
            return member(value)

        return check
