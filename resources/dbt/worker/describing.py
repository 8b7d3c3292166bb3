"""From dbt's manifest to plain values."""

import copy
import hashlib
import io
import os
import pickle
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

from dbt.constants import DEFAULT_ENV_PLACEHOLDER
from dbt.context.configured import FQNLookup

from remediation_defs.model.relation import Relation
from resources.dbt.messages import Parsed
from resources.dbt.project import Macro, Node
from resources.dbt.worker.files import external_expression
from resources.dbt.worker.manifests import GRAPH_SECTIONS, StoredManifest
from resources.engines.registry import engine_for

_NODE_SECTIONS = (*(name for name in GRAPH_SECTIONS if name != "groups"), "unit_tests")
_RELATIONAL = ("model", "seed", "snapshot", "source")
# These differ between parses of the same files, or repeat another field.
_DROPPED = ("created_at", "root_path", "checksum", "unrendered_config_call_dict", "build_path")


class _PlainPickler(pickle.Pickler):
    """Writes dbt's own string types as strings, or reading them back would import dbt."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, str):
            return str, (value.value if isinstance(value, Enum) else "".join(value),)
        return NotImplemented


def _dump(value: object) -> bytes:
    stream = io.BytesIO()
    _PlainPickler(stream, pickle.HIGHEST_PROTOCOL).dump(value)
    return stream.getvalue()


def _root_vars(config: Any) -> dict[str, Any]:
    found = config.vars.vars_for(FQNLookup(config.project_name), config.credentials.type)
    return copy.deepcopy(
        {key: found[key] for key in sorted(found) if key not in config.dependencies}
    )


def describe(
    manifest: Any, stored: StoredManifest, config: Any, base: tuple[StoredManifest, Parsed] | None
) -> Parsed:
    """Nodes and macros that are as they were in `base` are not described again."""

    def section(name: str, earlier: Mapping[str, bytes], make: Callable[[Any], Any]) -> Any:
        before, now = base[0].sections[name] if base else {}, stored.sections[name]
        return {
            key: earlier[key] if before.get(key) == now[key] else _dump(make(value))
            for key, value in getattr(manifest, name).items()
        }

    nodes: dict[str, bytes] = {}
    for name in _NODE_SECTIONS:
        nodes |= section(name, base[1].nodes if base else {}, lambda node: _node(node, config))
    macros = section("macros", base[1].macros if base else {}, lambda m: _macro(m, config))
    own = (f for f in manifest.files.values() if f.project_name == config.project_name)
    paths = sorted(map(_real, {"dbt_project.yml", *(f.path.original_file_path for f in own)}))
    asked = {**manifest.env_vars, **config.project_env_vars}
    return Parsed(
        name=str(config.project_name),
        nodes=dict(sorted(nodes.items())),
        macros=dict(sorted(macros.items())),
        vars=_root_vars(config),
        hashes={path: hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in paths},
        unset=frozenset(name for name in asked if asked[name] == DEFAULT_ENV_PLACEHOLDER),
    )


def _node(node: Any, config: Any) -> Node:
    fields = node.to_dict(omit_none=False)
    for name in _DROPPED:
        fields.pop(name, None)
    kind, package = str(fields.pop("resource_type")), fields.pop("package_name")
    path = fields.pop("original_file_path")
    yaml_package, _, yaml_path = (fields.pop("patch_path", None) or "").rpartition("://")
    if not yaml_path and path.endswith((".yml", ".yaml")):
        yaml_path = path
    if yaml_path and not yaml_package:
        yaml_package = package
    depends_on = fields.pop("depends_on", {})
    return Node(
        unique_id=fields.pop("unique_id"),
        name=fields.pop("name"),
        resource_type=kind,
        package=package,
        path=_real(path) if package == config.project_name else path,
        yaml_path=_real(yaml_path) if yaml_package == config.project_name else yaml_path,
        yaml_package=yaml_package,
        relation=_relation(node, config) if kind in _RELATIONAL else None,
        code=fields.pop("raw_code", ""),
        language=str(fields.pop("language", "sql")),
        parents=tuple(dict.fromkeys(depends_on.get("nodes", ()))),
        macros=tuple(depends_on.get("macros", ())),
        config=fields.pop("config", None) or {},
        columns=fields.pop("columns", {}),
        details={key: value for key, value in fields.items() if value not in (None, "", [], {})},
        external=external_expression(node, config) if kind == "source" else "",
    )


def _relation(node: Any, config: Any) -> Relation:
    quoting = node.quoting.to_dict() if node.resource_type == "source" else config.quoting
    folds = engine_for(config.credentials.type).rules.case_sensitive
    parts = {
        "database": node.database or config.credentials.database,
        "schema": node.schema,
        "identifier": node.identifier,
    }
    spelled = []
    for part, name in parts.items():
        if quoting.get(part) is False and name.startswith('"'):
            spelled.append(name.strip('"'))
        else:
            spelled.append(name.lower() if folds and quoting.get(part) is False else name)
    return Relation(*spelled)


@cache
def _real(path: str) -> str:
    """The file that a path leads to, since that is the one to edit and not a link to it."""
    return os.path.relpath(os.path.realpath(path))


def _macro(macro: Any, config: Any) -> Macro:
    path = macro.original_file_path
    return Macro(
        unique_id=macro.unique_id,
        name=macro.name,
        package=macro.package_name,
        path=_real(path) if macro.package_name == config.project_name else path,
        code=macro.macro_sql,
        macros=tuple(macro.depends_on.macros),
    )
