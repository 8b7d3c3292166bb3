"""A PostgreSQL server in a container with no network, reached by a mounted socket."""

import os
import socket
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import docker
from docker.errors import DockerException, ImageNotFound
from docker.models.containers import Container
from docker.models.images import Image

from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.postgres.server import (
    ADMIN,
    PORT,
    Server,
    Unavailable,
    options,
    wait_until_ready,
)
from resources.scratch import hold

OWNER_LABEL, FOLDER_LABEL = "remediation-graph.owner", "remediation-graph.folder"
_MOUNT = "/sandbox"
_PROBE_SECONDS = 2
_ENGINE_ERRORS = (DockerException, OSError)  # what `requests` raises is an OSError


class ImageMissing(Unavailable):
    """Docker answers, but would have to download the image."""


def image_name(major: int, settings: SandboxSettings) -> str:
    return settings.image or f"postgres:{major}"


def pull_image(name: str) -> None:
    with closing(_engine()) as client:
        try:
            client.images.pull(name)
        except _ENGINE_ERRORS as error:
            raise Unavailable(f"the image {name} cannot be had ({_reason(error)})") from error


def start_container(folder: Path, major: int, settings: SandboxSettings) -> Server:
    """Uses only an image that Docker already has."""
    name = image_name(major, settings)
    sockets = folder / "socket"
    sockets.mkdir(exist_ok=True)
    sockets.chmod(0o777)  # for the container's user; on the host, its parent keeps others out
    with ExitStack() as stack:
        client = stack.enter_context(closing(_engine()))
        try:
            _reap(client)
            container = _create(client, _image(client, name), sockets, settings)
            stack.callback(_remove, container)
            container.start()
            # The image first runs a server that listens on no address, then restarts.
            ready = "current_setting('listen_addresses') <> ''"
            wait_until_ready(sockets, ready, _Watch(container).last_words)
        except _ENGINE_ERRORS as error:
            raise Unavailable(f"Docker could not run {name} ({_reason(error)})") from error
        return Server(sockets, f"a container of {name} with no network", stack.pop_all().close)


def _engine() -> docker.DockerClient:
    local = (os.environ.get("DOCKER_HOST") or "unix://").startswith("unix://")
    if not local or sys.platform != "linux":
        raise Unavailable("a socket can be mounted only from a Docker engine on this Linux host")
    try:
        return docker.from_env(timeout=120)
    except _ENGINE_ERRORS as error:
        raise Unavailable("no Docker engine answers") from error


def _image(client: docker.DockerClient, name: str) -> Image:
    try:
        return client.images.get(name)
    except ImageNotFound as error:
        raise ImageMissing(f"Docker does not have the image {name}") from error
    except _ENGINE_ERRORS as error:
        raise Unavailable(f"the image {name} cannot be had ({_reason(error)})") from error


def _create(
    client: docker.DockerClient, image: Image, sockets: Path, settings: SandboxSettings
) -> Container:
    entrypoint = image.attrs["Config"].get("Entrypoint") or []
    folders = f"unix_socket_directories=/var/run/postgresql,{_MOUNT}"
    return client.containers.create(
        image,
        entrypoint=["timeout", "-s", "QUIT", str(settings.lifetime_seconds), *entrypoint],
        command=["postgres", *options(folders, "listen_addresses=127.0.0.1")],
        environment={
            "POSTGRES_USER": ADMIN,
            "POSTGRES_DB": "postgres",
            "POSTGRES_HOST_AUTH_METHOD": "trust",
            "POSTGRES_INITDB_ARGS": "--no-sync --encoding=UTF8",
        },
        network_mode="none",
        mem_limit=f"{settings.memory_mb}m",
        memswap_limit=f"{settings.memory_mb}m",
        pids_limit=256,
        security_opt=["no-new-privileges"],
        volumes=[f"{sockets}:{_MOUNT}:z"],
        labels={OWNER_LABEL: _owner(), FOLDER_LABEL: str(sockets.parent)},
    )


def _owner() -> str:
    """Only the same user on the same host can tell whether a container's run is still alive."""
    return f"{os.getuid()}@{socket.gethostname()}"


def _reap(client: docker.DockerClient) -> None:
    ours = {"label": f"{OWNER_LABEL}={_owner()}"}
    for container in client.containers.list(all=True, filters={**ours}, ignore_removed=True):
        try:
            os.close(hold(Path(container.labels[FOLDER_LABEL]), wait=False))
        except BlockingIOError:
            continue
        except OSError:
            pass  # its folder has been reaped already
        _remove(container)


def _remove(container: Container) -> None:
    # If the engine is away, the next run reaps it.
    with suppress(*_ENGINE_ERRORS):
        container.remove(force=True, v=True)


class _Watch:
    """Looks at a container each time its socket has not answered on the host."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._next_probe = time.monotonic() + _PROBE_SECONDS
        self._answered_inside = False

    def last_words(self) -> str:
        container = self._container
        container.reload()
        if container.status not in ("created", "running"):
            return container.logs(tail=5).decode(errors="replace").strip() or "it logged nothing"
        # An engine in a virtual machine, or with files of its own, mounts a folder that is not
        # ours. The host has had one more try since the server answered, so this is no race.
        if self._answered_inside:
            raise Unavailable("Docker cannot share the socket's folder with this host")
        if time.monotonic() >= self._next_probe:
            with suppress(DockerException):  # it may have stopped since
                probe = ["pg_isready", "--host=127.0.0.1", f"--port={PORT}", f"--username={ADMIN}"]
                self._answered_inside = container.exec_run(probe).exit_code == 0
            self._next_probe = time.monotonic() + _PROBE_SECONDS
        return ""


def _reason(error: Exception) -> str:
    return str(getattr(error, "explanation", None) or error).strip().partition("\n")[0][:200]
