"""A source cluster for tests, and an image made from this machine's PostgreSQL packages.

Import the fixtures that a test module needs:

    from tests.support.postgres import postgres_source, sandbox_settings  # noqa: F401
"""

import hashlib
import io
import os
import re
import subprocess
import tarfile
from contextlib import closing, contextmanager
from functools import cache
from itertools import count
from pathlib import Path

import pytest

from remediation_defs.model.relation import quote
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.interface import Target
from tests.support.needs import needs_docker, needs_postgres

OWNER, READER = "builder", "reader"
_TOOLS = ("bash", "timeout", "setpriv", "id", "chown", "chmod", "locale")
# Like the official image: the same variables, and a first server that is then restarted.
_ENTRYPOINT = """#!/bin/bash
set -e
if [ "$(id -u)" = 0 ]; then
    chown postgres "$PGDATA" /var/run/postgresql
    chmod 700 "$PGDATA"
    exec setpriv --reuid postgres --regid postgres --clear-groups "$0" "$@"
fi
if [ ! -s "$PGDATA/PG_VERSION" ]; then
    if [ -z "$POSTGRES_PASSWORD" ] && [ "$POSTGRES_HOST_AUTH_METHOD" != trust ]; then
        echo "Set POSTGRES_PASSWORD or POSTGRES_HOST_AUTH_METHOD." >&2
        exit 1
    fi
    export PGUSER="${POSTGRES_USER:-postgres}"
    database="${POSTGRES_DB:-$PGUSER}"
    echo "${POSTGRES_PASSWORD:-unused}" > /tmp/password
    initdb --username="$PGUSER" --pwfile=/tmp/password $POSTGRES_INITDB_ARGS
    echo "host all all all ${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}" >> "$PGDATA/pg_hba.conf"
    pg_ctl -w -o "$(printf '%q ' "${@:2}" -c listen_addresses=)" start
    [ "$database" = postgres ] || echo "CREATE DATABASE \\"$database\\"" | psql -d postgres
    psql -d postgres -c 'SELECT pg_sleep(0.3)'
    pg_ctl -w -m fast stop
fi
exec "$@"
"""


class SourceCluster:
    """Stands for the user's server. OWNER builds things in it, and READER may only SELECT."""

    def __init__(self, socket: Path) -> None:
        self.socket, self._numbers = socket, count()
        self.administer("template1", f"CREATE ROLE {OWNER} LOGIN; CREATE ROLE {READER} LOGIN")

    def create(self, script: str = "", name: str = "") -> str:
        """A new database. READER can read all that OWNER makes in it, now or later."""
        name = name or f"shop_{next(self._numbers)}"
        self.administer(
            "template1", f"CREATE DATABASE {quote(name)} OWNER {OWNER} TEMPLATE template0"
        )
        self.run(
            name,
            f"ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO {READER};"
            f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {READER};",
            script or "SELECT",
        )
        return name

    def run(self, database: str, *statements: str, user: str = OWNER) -> list[tuple]:
        """The rows of the last statement."""
        from resources.engines.postgres.server import connect

        with closing(connect(self.socket, database, user)) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def administer(self, database: str, *statements: str) -> list[tuple]:
        from resources.engines.postgres.server import ADMIN

        return self.run(database, *statements, user=ADMIN)

    def output(self, database: str, schema: str = "analytics", user: str = READER) -> dict:
        """For profiles.yml. Pass `user=OWNER` to build with dbt."""
        place = {"host": str(self.socket), "port": 5432, "dbname": database, "schema": schema}
        return {"type": "postgres", "user": user, "password": "", **place}

    def target(self, database: str, folder: Path = Path(), schema: str = "analytics") -> Target:
        return Target("dev", "postgres", database, schema, folder, self.output(database, schema))


@contextmanager
def source_cluster():
    settings = settings_for("local")
    from resources.engines.postgres.cluster import start_cluster
    from resources.engines.postgres.server import private_folder

    with private_folder() as folder:
        server = start_cluster(folder, 0, settings)
        try:
            yield SourceCluster(server.socket)
        finally:
            server.stop()


@pytest.fixture(scope="module")
def postgres_source():
    with source_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module", params=["container", "local"])
def sandbox_settings(request) -> SandboxSettings:
    return settings_for(request.param)


def settings_for(mode: str, **more) -> SandboxSettings:
    """Settings that never pull an image. `.model_dump()` gives remediation.yml's `sandbox`."""
    for module in ("psycopg2", "docker"):
        pytest.importorskip(module)
    programs = str(needs_postgres())
    image = "" if mode == "local" else postgres_image()
    return SandboxSettings(**{"mode": mode, "image": image, "programs": programs, **more})


@cache
def postgres_image() -> str:
    """Built on first use, and found again by the hash of what goes into it."""
    programs = needs_postgres()
    try:
        needs_docker()
    except pytest.skip.Exception:
        # CI sets this where it has seen an engine, so that a skip cannot hide these tests.
        if os.environ.get("REQUIRE_DOCKER"):
            pytest.fail("REQUIRE_DOCKER is set, but no Docker engine answers")
        raise
    import docker

    if not Path("/usr/share/postgresql", programs.parent.name).is_dir():
        pytest.skip("needs Debian's PostgreSQL packages")
    recipe = Path(__file__).read_bytes().partition(b"class SourceCluster")[0]
    version = subprocess.check_output([programs / "postgres", "--version"])
    tag = hashlib.sha256(recipe + version).hexdigest()[:12]
    name = f"remediation-test-postgres:{tag}"
    with closing(docker.from_env(timeout=600)) as client:
        if not client.images.list(name):
            changes = [
                'ENTRYPOINT ["docker-entrypoint.sh"]',
                'CMD ["postgres"]',
                f"ENV PATH={programs}:/usr/local/bin:/usr/bin:/bin",
                "ENV PGDATA=/var/lib/postgresql/data LANG=C.UTF-8",
                "VOLUME /var/lib/postgresql/data",
            ]
            client.api.import_image_from_data(_root_archive(programs), *name.split(":"), changes)
        return client.images.get(name).tags[0]


def _root_archive(programs: Path) -> bytes:
    modules = [path for path in (programs.parent / "lib").glob("*.so") if "llvm" not in path.name]
    binaries = [programs / name for name in ("postgres", "initdb", "pg_ctl", "psql", "pg_isready")]
    binaries += [Path("/bin/sh"), Path("/bin/bash"), *(Path("/usr/bin", name) for name in _TOOLS)]
    linked = subprocess.run(["ldd", *binaries, *modules], capture_output=True, text=True).stdout
    libraries = map(Path, re.findall(r"(/\S+) \(0x", linked))
    shared = Path("/usr/share/postgresql", programs.parent.name)
    data = [shared, Path("/usr/share/zoneinfo"), Path("/usr/lib/locale/C.utf8")]
    files = [file for folder in data for file in folder.rglob("*") if file.is_file()]
    written = {
        "usr/local/bin/docker-entrypoint.sh": _ENTRYPOINT,
        "etc/passwd": "root:x:0:0::/:/bin/sh\npostgres:x:999:999::/var/lib/postgresql:/bin/sh\n",
        "etc/group": "root:x:0:\npostgres:x:999:\n",
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for path in sorted({*binaries, *modules, *libraries, *files}):
            if path.name != "localtime" and "man" not in path.parts:
                tar.add(path, str(path).lstrip("/"))
        for name, text in written.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text), 0o755
            tar.addfile(entry, io.BytesIO(text.encode()))
        for name in ("tmp", "var/run/postgresql", "var/lib/postgresql/data"):
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
            tar.addfile(entry)
    return archive.getvalue()
