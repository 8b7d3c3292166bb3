"""Adding a dbt project to the settings, without losing what the user has set."""

import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from remediation_defs.model.errors import BadInput
from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.repositories import DbtSettings, RepositorySettings
from resources.dbt.reader import describe_checkout


@dataclass(frozen=True)
class ProjectOptions:
    target: str
    vars: dict[str, Any]
    profiles_dir: str
    env: tuple[str, ...]
    manifest: Path | None = None
    catalog: Path | None = None

    @classmethod
    def parse(
        cls, target: str, variables: str, profiles_dir: str, env: list[str]
    ) -> "ProjectOptions":
        if not all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in env):
            # What was typed is not repeated: it may hold a secret.
            raise BadInput("bad_option", "--env takes a name only.", "Export its value instead.")
        try:
            values = yaml.safe_load(variables or "{}")
        except (yaml.YAMLError, ValueError):
            values = None
        if not isinstance(values, dict):
            raise BadInput("bad_option", "--vars is not a YAML mapping.", "Write '{key: value}'.")
        return cls(target, to_jsonable_python(values), profiles_dir, tuple(env))


def with_project(home: Home, settings: Settings, folder: Path, options: ProjectOptions) -> Settings:
    found = describe_checkout(
        folder,
        target=options.target,
        profiles_dir=options.profiles_dir,
        vars=options.vars,
        manifest=options.manifest,
        catalog=options.catalog,
    )
    repositories = list(settings.repositories)
    places = [str((home.root / Path(r.location).expanduser()).resolve()) for r in repositories]
    if found.location not in places:
        places.append(found.location)
        repositories.append(found.model_copy(update={"name": _free_name(found, settings)}))
    index = places.index(found.location)
    projects = {Path(project.path): project for project in repositories[index].dbt}
    path = Path(found.dbt[0].path)
    projects[path] = _updated(projects.get(path, found.dbt[0]), found.dbt[0], options)
    repositories[index] = repositories[index].model_copy(update={"dbt": tuple(projects.values())})
    return settings.model_copy(update={"repositories": tuple(repositories)})


def _free_name(repository: RepositorySettings, settings: Settings) -> str:
    taken = {each.name.lower() for each in settings.repositories}
    names = (repository.name + (f"-{n}" if n > 1 else "") for n in count(1))
    return next(name for name in names if name.lower() not in taken)


def _updated(old: DbtSettings, new: DbtSettings, options: ProjectOptions) -> DbtSettings:
    """Only an option that was given replaces what the file says."""
    keeps_artifacts = old.manifest and not (options.manifest or options.target)
    return old.model_copy(
        update={
            "target": new.target if options.target else old.target,
            "profiles_dir": new.profiles_dir if options.profiles_dir else old.profiles_dir,
            "manifest": old.manifest if keeps_artifacts else new.manifest,
            "catalog": new.catalog or (old.catalog if keeps_artifacts else ""),
            "vars": old.vars | options.vars,
            "env": tuple(dict.fromkeys((*old.env, *new.env, *options.env))),
        }
    )
