"""Which server the sandbox gets: a container, or a local cluster. A download comes last."""

from collections.abc import Callable
from pathlib import Path

from remediation_defs.model.errors import Failure
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.postgres.cluster import start_cluster
from resources.engines.postgres.container import (
    ImageMissing,
    image_name,
    pull_image,
    start_container,
)
from resources.engines.postgres.server import Server, Unavailable


def start_server(
    folder: Path, major: int, settings: SandboxSettings, progress: Callable[[str], None]
) -> tuple[Server, str]:
    """The server, and why it is not the first choice."""
    failures: list[Unavailable] = []

    def download_and_start(folder: Path, major: int, settings: SandboxSettings) -> Server:
        name = image_name(major, settings)
        why = "`sandbox.image` names it" if settings.image else " and ".join(map(str, failures))
        progress(f"Downloading the image {name} for the sandbox, because {why}.")
        pull_image(name)
        return start_container(folder, major, settings)

    container = [start_container] if settings.mode != "local" else []
    local = [start_cluster] if settings.mode != "container" else []
    # An image that the settings name may hold extensions that the local programs lack.
    others = [download_and_start, *local] if settings.image else [*local, download_and_start]
    for start in (*container, *others):
        if start is download_and_start and not any(isinstance(f, ImageMissing) for f in failures):
            continue
        try:
            server = start(folder, major, settings)
        except Unavailable as failure:
            failures.append(failure)
        else:
            fell_back = failures and start is start_cluster
            return server, f", because {failures[-1]}" if fell_back else ""
    raise Failure(
        "sandbox_unavailable",
        f"Cannot start a PostgreSQL sandbox: {', and '.join(map(str, failures))}.",
        "Start Docker and set `sandbox.image` to an image it has, or install PostgreSQL's server"
        " programs and name their folder in `sandbox.programs`.",
    )
