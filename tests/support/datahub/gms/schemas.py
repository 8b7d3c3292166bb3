"""Checks an aspect against its schema, in Rest.li's JSON form [RecordTemplateValidator.java]."""

from avro.schema import ArraySchema, EnumSchema, MapSchema, RecordSchema, Schema, UnionSchema

from tests.support.datahub.gms.errors import IllegalArgument, Invalid
from tests.support.datahub.gms.registry import LATER_FIELDS, Registry, annotated, schema, type_of

_PRIMITIVES = {
    "string": (str,),
    "bytes": (str,),
    "boolean": (bool,),
    **dict.fromkeys(("int", "long", "float", "double"), (int, float)),
}


def validated(registry: Registry, aspect: str, value: object, ignored: list[str]) -> dict:
    """The aspect as it is stored. Unknown fields are trimmed, not refused, and go to `ignored`."""
    check = _Check(registry)
    trimmed = check.value(schema(aspect), value, "")
    if not check.problems:
        # [EntityRegistryUrnValidator.java]
        for path, relationship, urn in annotated(aspect, trimmed, "Relationship"):
            if type_of(urn) not in registry.targets(relationship):
                check.fail(
                    path,
                    f'"Provided urn {urn}" is invalid: Entity type for urn: {urn} is not a valid '
                    f"destination for field path: {path}",
                )
    if check.problems:
        raise Invalid(
            f"Failed to validate record with class {_name(schema(aspect))}: "
            + "".join(check.problems)
        )
    ignored += [f"field {aspect}{path}" for path in check.unknown]
    return trimmed


class _Check:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.problems: list[str] = []
        self.unknown: list[str] = []

    def fail(self, path: str, problem: str) -> None:
        self.problems.append(f"ERROR :: {path} :: {problem}\n")

    def value(self, node: Schema, value: object, path: str, urn: str | None = None):
        if isinstance(node, UnionSchema):
            return self._union(node, value, path, urn)
        if isinstance(node, RecordSchema) and isinstance(value, dict):
            return self._record(node, value, path)
        if isinstance(node, ArraySchema) and isinstance(value, list):
            return [self.value(node.items, v, f"{path}/{i}", urn) for i, v in enumerate(value)]
        if isinstance(node, MapSchema) and isinstance(value, dict):
            return {key: self.value(node.values, v, f"{path}/{key}") for key, v in value.items()}
        if isinstance(node, EnumSchema):
            if value not in node.symbols:
                self.fail(path, f'"{value}" is not an enum symbol')
        elif type(value) not in _PRIMITIVES.get(node.type, ()):
            self.fail(path, f"{value} cannot be coerced to {node.type}")
        elif urn:
            self._urn(value, urn, path)
        return value

    def _record(self, node: RecordSchema, value: dict, path: str) -> dict:
        known = {f.name: f for f in node.fields if (node.name, f.name) not in LATER_FIELDS}
        # Avro spells a union with aliases as a record. Rest.li has just the one member.
        if known.pop("fieldDiscriminator", None) and (len(value) != 1 or value.keys() - known):
            self.fail(path, f"{value} is not a member type of union {list(known)}")
        self.unknown += [f"{path}/{name}" for name in value if name not in known]
        for name, field in known.items():
            if name not in value and not field.has_default:
                self.fail(
                    f"{path}/{name}", "field is required but not found and has no default value"
                )
        return {
            name: self.value(known[name].type, item, f"{path}/{name}", known[name].props.get("Urn"))
            for name, item in value.items()
            if name in known
        }

    def _union(self, node: UnionSchema, value: object, path: str, urn: str | None):
        members = [member for member in node.schemas if member.type != "null"]
        if len(members) == 1 and len(node.schemas) == 2:
            # Avro's spelling of an optional field. Rest.li leaves it out, and takes no null.
            return self.value(members[0], value, path, urn)
        if isinstance(value, dict) and len(value) == 1:
            ((name, item),) = value.items()
            for member in members:
                if _name(member) == name:
                    return {name: self.value(member, item, f"{path}/{name}", urn)}
        self.fail(path, f"{value} is not a member type of union {[_name(m) for m in members]}")
        return value

    def _urn(self, urn: str, java_class: str, path: str) -> None:
        try:
            self._registry.key(urn)
            if java_class.lower() not in ("urn", f"{type_of(urn).lower()}urn"):
                raise IllegalArgument(f"Unable to instantiate urn type: {java_class}")
        except IllegalArgument as error:
            self.fail(path, f'"Provided urn {urn}" is invalid: {error}')


def _name(node: Schema) -> str:
    return getattr(node, "fullname", node.type).replace(".pegasus2avro", "")
