"""Finding and rendering a project's profile. The result stays in this process."""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from remediation_defs.model.errors import BadInput, did_you_mean
from remediation_defs.model.settings.repositories import DbtSettings
from remediation_defs.model.text import read_text
from resources.dbt.templates import load_mapping, render
from resources.engines.interface import Target
from resources.engines.registry import COMPILED_ADAPTERS, engine_for


def dbt_variable(name: str) -> str:
    """One of dbt's own environment variables, under either of its spellings."""
    return os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}", "")


def read_target(folder: Path, profile_name: str, settings: DbtSettings) -> Target:
    file = _find_file(folder, settings)
    profile = _entry(load_mapping(read_text(file), str(file), "bad_profile"), profile_name, file)
    name = settings.target or dbt_variable("TARGET")
    name = name or str(render(profile.get("target", "default"), settings.vars, str(file)))
    raw = _entry(profile.get("outputs"), name, file, "target")
    if raw.get("type") in COMPILED_ADAPTERS:  # before its credentials are asked for
        raise _needs_artifacts(raw["type"])
    output = render(raw, settings.vars, str(file))
    adapter = str(output.get("type") or "")
    database, schema = engine_for(adapter).database_and_schema(output)
    for key, value in (("type", adapter), ("schema", schema), ("database", database)):
        if not value:
            raise BadInput("bad_profile", f"The target {name} in {file} has no `{key}`.", "Add it.")
    _require_adapter(adapter)
    others = tuple(
        _names_of(str(other), entry, settings)
        for other, entry in profile["outputs"].items()
        if str(other) != name and isinstance(entry, dict)
    )
    return Target(name, adapter, database, schema, folder, output, others)


def _names_of(name: str, output: dict[str, Any], settings: DbtSettings) -> dict[str, str]:
    """Its credentials are not rendered, and its schema only if that needs nothing that is unset."""
    with suppress(BadInput):
        if schema := render(output.get("schema"), settings.vars, "profiles.yml"):
            return {"name": name, "schema": str(schema)}
    return {"name": name}


def parsing_output(target: Target) -> dict[str, Any]:
    """An output with the target's names, which holds no secret and can connect to nothing."""
    output = {"type": target.adapter, "database": target.database, "schema": target.schema}
    return output | engine_for(target.adapter).offline_options(target)


def _find_file(folder: Path, settings: DbtSettings) -> Path:
    if settings.profiles_dir:
        folders = [folder / Path(settings.profiles_dir).expanduser()]
    elif chosen := dbt_variable("PROFILES_DIR"):
        # dbt reads a relative one from where it runs, which is usually the project.
        folders = [folder / Path(chosen).expanduser(), Path(chosen).absolute()]
    else:
        folders = [folder, Path.home() / ".dbt"]
    for candidate in folders:
        if (candidate / "profiles.yml").is_file():
            return candidate / "profiles.yml"
    raise BadInput(
        "missing_profile",
        f"There is no profiles.yml in {' or '.join(dict.fromkeys(map(str, folders)))}.",
        "Set DBT_PROFILES_DIR, or the project's `profiles_dir` in remediation.yml.",
    )


def _entry(entries: Any, name: str, file: Path, noun: str = "profile") -> dict[str, Any]:
    pairs = entries.items() if isinstance(entries, dict) else ()
    known = {str(key): value for key, value in pairs if isinstance(value, dict)}
    if name not in known:
        choices = f"Choose one of: {', '.join(known)}." if known else "Add it."
        raise BadInput(
            f"missing_{noun}",
            f"{file} has no {noun} named {name}.",
            did_you_mean(name, known) or choices,
        )
    return known[name]


def _needs_artifacts(adapter: str) -> BadInput:
    return BadInput(
        "missing_artifacts",
        f"There is no sandbox for the {adapter} adapter, so planning needs the project's own "
        "manifest.json and catalog.json.",
        "Run `dbt docs generate`, then `remediate init --dbt DIR`, with --manifest if they are "
        "not in target/.",
    )


def _require_adapter(adapter: str) -> None:
    if adapter in COMPILED_ADAPTERS:
        raise _needs_artifacts(adapter)
    # Looking for the folder, since importing dbt.adapters takes a second.
    spec = find_spec("dbt")
    roots = (spec and spec.submodule_search_locations) or ()
    if adapter.isidentifier() and any(Path(root, "adapters", adapter).is_dir() for root in roots):
        return
    extra = engine_for(adapter).extra
    raise BadInput(
        "adapter_missing",
        f"The profile uses the {adapter} adapter, which is not installed.",
        f"Install `remediation-graph[{extra}]`."
        if extra
        else "Only DuckDB and PostgreSQL can be sandboxed: choose a `target` that uses one.",
    )
