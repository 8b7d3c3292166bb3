"""Sets the demo estate up in a folder: a git repository for each team, and one warehouse."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.settings.approvals import ApprovalSettings, Reservation
from remediation_defs.model.settings.repositories import DbtSettings, RepositorySettings
from resources.git.command import git

PACKAGE = Path(__file__).parent
WAREHOUSE = "warehouse.duckdb"  # beside the repositories, where their profiles look for it
# What only a catalog knows of: dashboards, an ML feature and model, and the DAG's tag and owner.
CATALOG_RECORDS = PACKAGE / "catalog.json"
# The CRM may take the old name to mean something else, so the export's owner decides.
APPROVALS = ApprovalSettings(
    reserved=(Reservation(tag="identity", reason="Another system matches people on it."),)
)

# What each folder of repositories/ holds. dbt projects come after those whose tables they read.
_REPOSITORIES = (
    RepositorySettings(
        name="shop", location="", dbt=(DbtSettings(profiles_dir=".", target="dev"),)
    ),
    RepositorySettings(
        name="growth", location="", dbt=(DbtSettings(profiles_dir=".", target="dev"),)
    ),
    RepositorySettings(name="pipelines", location="", airflow=("dags",)),
    RepositorySettings(name="looker", location="", lookml=(".",)),
)
_MARK = ".estate"
_READY = "ready\n"
_TIMEOUT_SECONDS = 900
# With these fixed, and the user's git settings unread, commit IDs are the same everywhere.
_GIT = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in {
        "NAME": "Data platform team",
        "EMAIL": "data-platform@example.com",
        "DATE": "2025-02-01T18:00:00+00:00",
    }.items()
} | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def create_estate(folder: Path, *, fresh: bool = False) -> tuple[RepositorySettings, ...]:
    """Build the estate. A finished one is left as it is, unless a `fresh` one is asked for."""
    folder = folder.expanduser().resolve()
    repositories = tuple(
        repository.model_copy(update={"location": str(folder / repository.name)})
        for repository in _REPOSITORIES
    )
    parts = [folder / WAREHOUSE, *(Path(repository.location) for repository in repositories)]
    mark = folder / _MARK
    if not mark.is_file() and (taken := [part for part in parts if part.exists()]):
        message = f"{taken[0]} exists, and the demo did not make it."
        raise BadInput("estate_folder_taken", message, "Choose another folder.")
    if not fresh and all(p.exists() for p in (mark, *parts)) and mark.read_text() == _READY:
        return repositories
    try:
        folder.mkdir(parents=True, exist_ok=True)
        mark.write_text("building\n")
        for name in (WAREHOUSE, f"{WAREHOUSE}.wal"):
            (folder / name).unlink(missing_ok=True)
        for repository in repositories:
            _make_repository(PACKAGE / "repositories" / repository.name, Path(repository.location))
        _run_dbt(repositories, str(folder / WAREHOUSE))
        mark.write_text(_READY)
    except OSError as error:
        message = f"Cannot write the demo estate to {folder}: {error.strerror}."
        raise Failure("estate_not_built", message, "Choose another folder.") from error
    return repositories


def merge(checkout: Path, source: Path, branch: str) -> None:
    """Squash a review branch into a repository of the estate, as its team would."""
    git(checkout, "fetch", "--quiet", "--", str(source), branch, env=_GIT)
    git(checkout, "merge", "--quiet", "--squash", "FETCH_HEAD", env=_GIT)
    git(checkout, "commit", "--quiet", "--reuse-message=FETCH_HEAD", env=_GIT)


def alter(folder: Path, statements: Iterable[str]) -> None:
    """Run the producer's DDL on the estate's warehouse, as the producer would."""
    import duckdb

    with duckdb.connect(folder / WAREHOUSE) as warehouse:
        for statement in statements:
            warehouse.execute(statement)


def rebuild(repositories: tuple[RepositorySettings, ...]) -> None:
    """One more dbt run of each project, with no new rows."""
    _run_dbt(repositories, "-")


def _make_repository(template: Path, checkout: Path) -> None:
    if checkout.exists():
        shutil.rmtree(checkout)
    # File by file, so that a read-only installation does not give a read-only checkout.
    for file in template.rglob("*"):
        if file.is_file() and "__pycache__" not in file.parts:
            copy = checkout / file.relative_to(template)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(file.read_bytes())
    git(checkout, "init", "--quiet", "--initial-branch=main", "--template=", env=_GIT)
    git(checkout, "-c", f"core.excludesFile={os.devnull}", "add", "--all", env=_GIT)
    git(checkout, "commit", "--quiet", "--message", "Start the repository", env=_GIT)


def _run_dbt(repositories: tuple[RepositorySettings, ...], warehouse: str) -> None:
    """In a process of its own, because dbt keeps global state and its lock on the file."""
    projects = [str(Path(r.location, project.path)) for r in repositories for project in r.dbt]
    environment = {name: v for name, v in os.environ.items() if not name.startswith("DBT_")}
    try:
        done = subprocess.run(
            [sys.executable, "-P", str(PACKAGE / "history.py"), warehouse, *projects],
            env=environment | {"DO_NOT_TRACK": "1"},
            capture_output=True,
            text=True,
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        message = "dbt did not finish building the demo estate."
        raise Failure("estate_not_built", message, "Run the demo again.") from error
    if done.returncode:
        cause = "\n".join((done.stdout + done.stderr).strip().splitlines()[-12:])
        raise Failure("estate_not_built", f"dbt could not build the demo estate:\n{cause}")
