"""The repositories whose code is read and repaired."""

from pydantic import Field, JsonValue

from remediation_defs.model.values import Value


class DbtSettings(Value):
    path: str = "."  # of the project, from the repository's root
    profiles_dir: str = ""  # by default where dbt looks: DBT_PROFILES_DIR, the project, ~/.dbt
    packages_dir: str = ""  # of installed packages; by default where `dbt deps` puts them
    target: str = ""
    vars: dict[str, JsonValue] = {}
    env: tuple[str, ...] = ()  # names of the environment variables that the project may read
    # For a warehouse with no sandbox: dbt's own artifacts, from the project's folder.
    manifest: str = ""
    catalog: str = ""  # by default catalog.json beside the manifest


class RepositorySettings(Value):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")
    location: str  # a local checkout, or a git URL
    branch: str = ""  # by default the checkout's HEAD, or the remote's default branch
    github: str = ""  # `owner/name`; with it, review happens in pull requests
    dbt: tuple[DbtSettings, ...] = ()
    # Folders, from the repository's root.
    airflow: tuple[str, ...] = ()
    lookml: tuple[str, ...] = ()
    sql: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()  # as in .gitignore: files that are not held for a mere mention
