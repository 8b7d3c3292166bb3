"""Loading a repository's files, and reading them with each language's reader."""

from collections.abc import Mapping
from dataclasses import dataclass

from remediation_defs.consumers.plain_sql.reader import read_sql_files
from remediation_defs.model.settings.repositories import RepositorySettings
from remediation_defs.repair.files.scan import FileConsumer, RepoFiles, Scan, inside
from resources.git.checkout import read_files
from resources.services import Services

_ENDINGS = (".py", ".sql", ".j2", ".json", ".yml", ".yaml", ".sh", ".lkml", ".lookml")
_DBT_FOLDERS = ("models", "macros", "snapshots", "seeds", "analyses", "tests", "dbt_packages")


@dataclass(frozen=True)
class Files:
    data: Mapping[str, bytes]
    texts: Mapping[str, str]
    foreign: frozenset[str]  # not UTF-8: they can be read, but not patched
    empty_folders: tuple[str, ...]


def load_files(services: Services, repository: RepositorySettings, commit: str) -> Files:
    folders = [*repository.airflow, *repository.lookml, *repository.sql]
    manifests = ["manifest.lkml"] if repository.lookml else []
    found = read_files(services.home, repository, commit, [*folders, *manifests])
    of_dbt = [f"{dbt.path.rstrip('/')}/{name}" for dbt in repository.dbt for name in _DBT_FOLDERS]
    data = {
        path: content
        for path, content in found.items()
        if path.lower().endswith(_ENDINGS) and not any(inside(path, each) for each in of_dbt)
    }
    texts = {path: _decoded(content) for path, content in data.items()}
    foreign = frozenset(path for path, text in texts.items() if text.encode() != data[path])
    empty = tuple(folder for folder in folders if not any(inside(path, folder) for path in data))
    return Files(data, texts, foreign, empty)


def scan_repository(repo: RepoFiles) -> Scan:
    scan = Scan()
    if repo.repository.airflow:
        from remediation_defs.consumers.airflow.reader import read_dags

        read_dags(repo, scan)
    if repo.repository.lookml:
        from remediation_defs.consumers.lookml.reader import read_lookml

        read_lookml(repo, scan)
    read_sql_files(repo, scan)
    _number_namesakes(scan.consumers)
    return scan


def _number_namesakes(consumers: list[FileConsumer]) -> None:
    """Give each reader its own key. What is built on a shared name is built on all that bear it."""
    namesakes: dict[str, list[FileConsumer]] = {}
    for consumer in consumers:
        group = namesakes.setdefault(consumer.key, [])
        group.append(consumer)
        consumer.number = len(group)
    for consumer in consumers:
        consumer.needs += [
            each.key for need in consumer.needs for each in namesakes.get(need, [])[1:]
        ]


def _decoded(content: bytes) -> str:
    if b"\0" in content[:4] or content[:2] in (b"\xff\xfe", b"\xfe\xff"):
        big = content[:1] in (b"\0", b"\xfe")
        return content.decode("utf-16-be" if big else "utf-16-le", errors="replace")
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("latin-1")
