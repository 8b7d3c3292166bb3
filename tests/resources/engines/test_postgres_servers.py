"""However a run ends, its container or cluster goes."""

import json
import subprocess
import sys
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import pytest

from remediation_defs.model.errors import Failure
from remediation_defs.model.home import Home
from resources.engines.interface import SqlError, TimeLimit
from resources.engines.registry import open_sandbox
from resources.scratch import Scratch
from tests.support.postgres import settings_for, source_cluster

pytestmark = pytest.mark.slow
docker = pytest.importorskip("docker")
containers = pytest.importorskip("resources.engines.postgres.container")

RUN = """
import json, sys
from pathlib import Path
from remediation_defs.model.home import Home
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.registry import open_sandbox
from resources.engines.interface import Target

output, settings, home = json.loads(sys.argv[1])
target = Target("dev", "postgres", output["dbname"], "public", Path(), output)
sandbox = open_sandbox([target], Home(Path(home)), SandboxSettings(**settings))
print(sandbox.profile(target, Path(), ())["host"], flush=True)
sys.stdin.read()
raise RuntimeError("a failure that nothing catches")
"""


@pytest.fixture(scope="module")
def target():
    with source_cluster() as cluster:
        yield cluster.target(cluster.create())


@pytest.fixture
def start(target, tmp_path):
    def opened(mode, **more):
        return closing(open_sandbox([target], Home(tmp_path), settings_for(mode, **more)))

    return opened


def socket_of(sandbox, target):
    return Path(sandbox.profile(target, Path(), ())["host"])


def containers_of(socket):
    label = {"label": f"remediation-graph.folder={socket.parent}"}
    with closing(docker.from_env()) as client:
        return client.containers.list(all=True, filters=label, ignore_removed=True)


def another_run(target, mode, home):
    given = json.dumps([target.output, settings_for(mode).model_dump(), str(home)])
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", RUN, given], text=True, **pipes)


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


def test_the_container_has_no_network_and_goes_after_a_success(start, target):
    with start("container", memory_mb=512) as sandbox:
        socket = socket_of(sandbox, target)
        (container,) = containers_of(socket)
        limits = container.attrs["HostConfig"]
        assert (limits["NetworkMode"], limits["Memory"]) == ("none", 512 << 20)
        routes = container.exec_run(["bash", "-c", 'echo "$(</proc/net/route)"']).output
        assert [line.split()[0] for line in routes.splitlines()] == [b"Iface"]
        assert "in a container of" in sandbox.notes[0]
        with pytest.raises(SqlError, match=r"superuser|permission denied"):
            sandbox.execute("copy (select 1) to program 'true'")
    assert not containers_of(socket) and not socket.parent.exists()


def test_the_container_goes_after_a_timeout(start, target):
    with pytest.raises(TimeLimit), start("container", timeout_seconds=1) as sandbox:
        socket = socket_of(sandbox, target)
        sandbox.execute("select pg_sleep(600)")
    assert not containers_of(socket)


def test_the_container_goes_after_a_failure_that_nothing_catches(target, tmp_path):
    with another_run(target, "container", tmp_path) as run:
        socket = Path(run.stdout.readline().strip())
        assert containers_of(socket)
        assert "nothing catches" in run.communicate()[1]
    assert not containers_of(socket)


def test_the_next_run_reaps_a_killed_runs_container_but_not_a_live_ones(start, target, tmp_path):
    with another_run(target, "container", tmp_path) as run:
        orphan = Path(run.stdout.readline().strip())
        with start("container") as living:
            assert containers_of(orphan)
            run.kill()
            run.wait()
            with start("container"):
                assert not containers_of(orphan) and not orphan.exists()
                assert living.execute("select 1") == [(1,)]


@pytest.mark.parametrize("mode", ["container", "local"])
def test_a_server_stops_itself_when_its_time_is_up(start, mode):
    with pytest.raises(Failure) as caught, start(mode, lifetime_seconds=3) as sandbox:
        sandbox.execute("select pg_sleep(600)")
    # On a busy machine its time may be up before it has started.
    assert caught.value.code in ("connection_lost", "sandbox_unavailable")


def test_a_killed_runs_cluster_stops_at_once(target, tmp_path):
    with another_run(target, "local", tmp_path) as run:
        socket = Path(run.stdout.readline().strip())
        assert (socket / ".s.PGSQL.5432").exists() and socket.stat().st_mode & 0o077 == 0
        run.kill()
    assert eventually(lambda: not (socket / ".s.PGSQL.5432").exists())


def test_without_the_image_a_local_cluster_runs_and_says_why(start):
    # Not a legal name, so the engine refuses it without asking a registry.
    with start("auto", image="NO/Such:image:") as sandbox:
        assert "local cluster on a private socket, because the image" in sandbox.notes[0]


def test_with_neither_engine_nor_programs_the_error_names_both(target, tmp_path, monkeypatch):
    settings = settings_for("local", programs=str(tmp_path)).model_copy(update={"mode": "auto"})
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(Failure, match=r"no Docker engine answers, and .*initdb cannot be run"):
        open_sandbox([target], Home(tmp_path), settings)
    assert not list((tmp_path / "scratch").iterdir())


@pytest.fixture
def registry(monkeypatch):
    """Stands in for the registry: a pull tags the test image. Gives what was said and pulled."""
    built, events = settings_for("container").image, []
    name = f"remediation-test-absent:{uuid.uuid4().hex}"

    def pull(images, wanted):
        events.append(f"pull {wanted}")
        images.get(built).tag(*wanted.split(":"))

    monkeypatch.setattr(docker.models.images.ImageCollection, "pull", pull)
    # This machine may have the official image, so the default is given another name.
    for module in ("container", "choice"):
        monkeypatch.setattr(f"resources.engines.postgres.{module}.image_name", lambda *_: name)
    yield name, events
    with closing(docker.from_env()) as client, suppress(docker.errors.ImageNotFound):
        client.images.remove(name)


def test_local_programs_come_before_a_download(registry, target, tmp_path):
    name, events = registry
    settings = settings_for("auto", image="")
    with closing(open_sandbox([target], Home(tmp_path), settings, events.append)) as sandbox:
        assert f"socket, because Docker does not have the image {name}" in sandbox.notes[0]
    assert events == []


@pytest.mark.parametrize("why", ["`sandbox.image` names it", "initdb cannot be run"])
def test_a_download_is_announced_first_and_happens_once(registry, target, tmp_path, why):
    name, events = registry
    given = {"image": name} if "image" in why else {"image": "", "programs": str(tmp_path)}
    settings = settings_for("auto", **given)
    for _ in range(2):
        with closing(open_sandbox([target], Home(tmp_path), settings, events.append)) as sandbox:
            assert f"in a container of {name}" in sandbox.notes[0]
    said, pulled = events
    assert said.startswith(f"Downloading the image {name}") and why in said
    assert pulled == f"pull {name}"


@pytest.mark.parametrize(
    ("mode", "why"),
    [(0o777, "Docker cannot share the socket's folder"), (0o755, "the server stopped")],
)
def test_an_engine_that_mounts_another_folder_gives_way(start, tmp_path, monkeypatch, mode, why):
    # A held folder, since any other run removes a container whose folder nobody holds.
    create, held = containers._create, Scratch(Home(tmp_path), "engine")
    elsewhere = held.path / "socket"
    elsewhere.mkdir()
    elsewhere.chmod(mode)
    monkeypatch.setattr(
        containers,
        "_create",
        lambda client, image, _, given: create(client, image, elsewhere, given),
    )
    with held, start("auto") as sandbox:
        assert f"local cluster on a private socket, because {why}" in sandbox.notes[0]
    assert not containers_of(elsewhere)
