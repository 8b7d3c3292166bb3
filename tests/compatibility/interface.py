"""Describes what a checkout offers to programs, as lists of names.

    python -m tests.compatibility.interface > tests/compatibility/interface_VERSION.json

Run that once for each release. A stored description is never made again.
"""

import ast
import inspect
import json
import os
import re
import shutil
import tempfile
import typing
from importlib import import_module
from pathlib import Path
from unittest import mock

import typer
from pydantic import BaseModel
from typer.testing import CliRunner

from remediation_defs.cli.main import build_app
from remediation_defs.model.settings import Settings
from tests.support.needs import CHECKOUT

PACKAGES = ("remediation_defs", "resources", "sensors")
# The modules that the manual or a stored file names. What they define is public.
PUBLIC_MODULES = (
    "dbt_estate.definitions",
    "dbt_estate.purchasing.service",
    "remediation_defs.cli.main",
    "remediation_defs.definitions",
    "remediation_defs.delivery.authorisation",
    "remediation_defs.kinds.erasure.kind",
    "remediation_defs.kinds.incident.kind",
    "remediation_defs.kinds.schema_change.kind",
    "remediation_defs.model.effect",
    "remediation_defs.model.errors",
    "remediation_defs.model.kind",
    "remediation_defs.model.migration",
    "remediation_defs.report.escape",
    "resources.celery_launcher",
    "resources.dagster_wiring",
    "resources.ledger.tables",
    "sensors.runs",
)


def commands(command=None, name="remediate"):
    """Each command, with its flags and the position of each argument."""
    command = command or typer.main.get_command(build_app())
    yield name
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    yield from (f"{name} <argument {n}>" for n in range(1, len(arguments) + 1))
    for option in (p for p in command.params if p not in arguments):
        yield from (f"{name} {flag}" for flag in (*option.opts, *option.secondary_opts))
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{name} {word}")


def required_parameters(command=None, name="remediate"):
    command = command or typer.main.get_command(build_app())
    required = [p for p in command.params if p.required]
    yield from (f"{name} {p.opts[0]}" for p in required if p.param_type_name == "option")
    arguments = [p for p in required if p.param_type_name == "argument"]
    yield from (f"{name} <argument {n}>" for n in range(1, len(arguments) + 1))
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from required_parameters(subcommand, f"{name} {word}")


def dagster_names():
    repository = import_module("remediation_defs.definitions").defs.get_repository_def()
    yield from (f"asset {key.to_user_string()}" for key in repository.assets_defs_by_key)
    yield from (f"check {key.to_user_string()}" for key in repository.asset_checks_defs_by_key)
    yield from (f"sensor {sensor.name}" for sensor in repository.sensor_defs)
    for job in (job for job in repository.get_all_jobs() if not job.name.startswith("__")):
        yield f"job {job.name}"
        yield from (f"job {job.name} op {op}" for op in job.graph.iterate_node_handles())
        if job.partitions_def:
            yield f"job {job.name} partitions {job.partitions_def.name}"
        ops = job.run_config_schema.run_config_schema_type.fields["ops"]
        yield from (f"job {job.name} config {path}" for path in _config_paths(ops, "ops"))


def _config_paths(field, path):
    yield path
    for name, child in (getattr(field.config_type, "fields", None) or {}).items():
        if name not in ("inputs", "outputs"):
            yield from _config_paths(child, f"{path}.{name}")


def settings(model=Settings, path=""):
    for name, field in model.model_fields.items():
        yield path + name
        for nested in _models_in(field.annotation):
            yield from settings(nested, f"{path}{name}.")


def _models_in(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)


def json_keys():
    """The keys that the commands print for the migrations that version 0.1 stored."""
    with tempfile.TemporaryDirectory() as folder:
        home = shutil.copytree(Path(__file__).with_name("state_0_1"), Path(folder) / "home")
        with mock.patch.dict(os.environ, REMEDIATION_HOME=str(home)):
            listed = _printed("list")
            yield from _key_paths(listed, "list")
            for migration in listed["migrations"]:
                shown = _printed("show", migration["migration_id"])
                yield from _key_paths(shown, f"show {migration['kind']}")
            yield from _key_paths(_printed("diff", listed["migrations"][0]["migration_id"]), "diff")


def _printed(*arguments):
    result = CliRunner().invoke(build_app(), [*arguments, "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def _key_paths(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _key_paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _key_paths(item, f"{path}.{key}")


def codes_in_source():
    """Every word that the source can give as a code: a string, or the value of an enum."""
    for file in (file for package in PACKAGES for file in (CHECKOUT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Constant) and re.fullmatch(r"[a-z_]+", str(node.value)):
                yield node.value


def documented_codes():
    """The reason, blocker and error codes that the manual's tables begin their rows with."""
    in_source = set(codes_in_source())
    for page in (CHECKOUT / "docs").glob("*.md"):
        for cell in re.findall(r"^\| (`[^|]+)\|", page.read_text(), re.MULTILINE):
            yield from (word for word in re.findall(r"`([a-z_]{2,})`", cell) if word in in_source)


def python_names():
    for name in PUBLIC_MODULES:
        module = import_module(name)
        yield name
        for attribute, value in vars(module).items():
            if not attribute.startswith("_") and getattr(value, "__module__", None) == name:
                yield from _callables(f"{name}:{attribute}", value)


def _callables(name, value):
    yield name
    if inspect.isfunction(value):
        parameters = enumerate(inspect.signature(value).parameters)
        yield from (f"{name}({position}: {parameter})" for position, parameter in parameters)
    elif inspect.isclass(value):
        for attribute, member in vars(value).items():
            if not attribute.startswith("_") and inspect.isfunction(member):
                yield from _callables(f"{name}.{attribute}", member)


def describe():
    parts = {
        "commands": commands(),
        "required": required_parameters(),
        "dagster": dagster_names(),
        "settings": settings(),
        "json": json_keys(),
        "codes": documented_codes(),
        "python": python_names(),
    }
    return {name: sorted(set(found)) for name, found in parts.items()}


if __name__ == "__main__":
    print(json.dumps(describe(), indent=1))
