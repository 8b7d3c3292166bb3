"""What a deployment on Celery workers needs: two servers, and nothing on one machine's disk."""

import os
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

import sqlalchemy as sa

from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.deployment import DeploymentSettings
from resources.catalog.choice import datahub_url
from resources.git.checkout import is_url

DATABASE_VARIABLE = "REMEDIATION_DATABASE_URL"
BROKER_VARIABLE = "REMEDIATION_BROKER_URL"
_DRIVER = "postgresql+psycopg2"  # SQLAlchemy's default is one that Dagster does not install
_ENCODE = "Percent-encode any @, / or # in its password."
_OR_SHARE = "If all processes do have one state folder, set deployment.shared_disk."


def database_url() -> sa.URL:
    """No message repeats the value, which may hold a password."""
    text = _required(DATABASE_VARIABLE, "postgresql://USER:PASSWORD@HOST/DATABASE")
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("")
    misread = "@" in f"{url.host}{url.database}"
    if url.drivername not in ("postgres", "postgresql", _DRIVER) or not url.database or misread:
        message = f"{DATABASE_VARIABLE} is not like postgresql://USER:PASSWORD@HOST/DATABASE."
        raise BadInput("bad_url", message, _ENCODE)
    return url.set(drivername=_DRIVER)


def broker_url() -> str:
    text = _required(BROKER_VARIABLE, "redis://:PASSWORD@HOST:6379/0")
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("redis", "rediss") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        message = f"{BROKER_VARIABLE} is not like redis://:PASSWORD@HOST:6379/0."
        raise BadInput("bad_url", message, _ENCODE)
    return text


def ensure_deployable(settings: Settings) -> None:
    """Refuses what would be written on one worker, and missing on the next."""
    if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
        message = "deployment.mode is celery, but its packages are not installed."
        raise BadInput("celery_missing", message, "Install `remediation-graph[celery]`.")
    if settings.deployment.shared_disk:
        return
    if not datahub_url(settings):
        raise BadInput(
            "needs_datahub",
            "Workers share no disk, so each would have an embedded catalog of its own.",
            f"Set catalog.url to a DataHub server. {_OR_SHARE}",
        )
    for repository in settings.repositories:
        if not is_url(repository.location):
            raise BadInput(
                "needs_git_url",
                f"Workers share no disk, and the repository {repository.name} is a local folder.",
                f"Set its `location` to a git URL. {_OR_SHARE}",
            )
        if not repository.github:
            raise BadInput(
                "needs_github",
                f"Workers share no disk, so a branch for {repository.name} would stay on one.",
                f"Set its `github`, to get pull requests. {_OR_SHARE}",
            )


def checked_broker(settings: Settings) -> str:
    """The broker's URL, once the settings suit workers and the broker has answered."""
    ensure_deployable(settings)
    broker = broker_url()
    from kombu.connection import Connection
    from kombu.exceptions import OperationalError

    try:
        with Connection(broker, connect_timeout=10) as connection:
            connection.ensure_connection(max_retries=0)
    except OperationalError as error:
        raise Failure(
            "broker_unreachable",
            f"Cannot use the broker: {str(error).rstrip('.')}.",
            "Check REMEDIATION_BROKER_URL, and that Redis is running.",
        ) from None
    return broker


def ensure_erasure_deployable(settings: Settings) -> None:
    """Call it before a subject is stored, as the first key to be used becomes the ledger's."""
    from resources.vault import KEY_VARIABLE

    if not settings.deployment.on_workers or settings.deployment.shared_disk:
        return
    if not os.environ.get(KEY_VARIABLE, "").strip():
        raise BadInput(
            "needs_erasure_key",
            "Workers share no disk, so they could not read a key file made here.",
            f"Set {KEY_VARIABLE} to the same value on every machine.",
        )
    if not is_url(settings.erasure.evidence_repository):
        raise BadInput(
            "needs_evidence_repository",
            "Workers share no disk, so an erasure's evidence would stay on one.",
            f"Set erasure.evidence_repository to a git URL. {_OR_SHARE}",
        )


def instance_settings(own: dict[str, Any], deployment: DeploymentSettings) -> dict[str, Any]:
    """A dagster.yaml on top of the user's. It names the variables, and never holds their values."""
    broker = {"env": BROKER_VARIABLE}
    concurrency = own.get("concurrency") or {}
    runs = (concurrency.get("runs") or {}) | {"max_concurrent_runs": deployment.max_runs}
    return own | {
        "storage": {"postgres": {"postgres_url": {"env": DATABASE_VARIABLE}}},
        "run_launcher": {
            "module": "resources.celery_launcher",
            "class": "WorkerLauncher",
            "config": {"broker": broker, "backend": dict(broker)},
        },
        "concurrency": concurrency | {"runs": runs},
        "run_monitoring": {
            "enabled": True,
            "poll_interval_seconds": 15,
            "start_timeout_seconds": deployment.start_timeout_seconds,
            "max_runtime_seconds": deployment.run_timeout_seconds,
            "max_resume_run_attempts": 0,  # the dispatch sensor starts a new run instead
        },
    }


def _required(variable: str, shape: str) -> str:
    if text := os.environ.get(variable, "").strip():
        return text
    message = f"deployment.mode is celery, but {variable} is not set."
    raise BadInput("missing_url", message, f"Export it as {shape}.")
