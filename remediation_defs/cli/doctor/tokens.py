"""Whether the secrets that the configuration calls for are there. None is ever shown."""

import os
import shutil
from collections.abc import Iterator
from functools import partial

from remediation_defs.cli.doctor.github import github_results
from remediation_defs.cli.doctor.results import Caution, Result, attempt, skipped
from remediation_defs.delivery.signatures import signers_file
from remediation_defs.model.errors import BadInput
from remediation_defs.model.text import read_text
from resources.services import Services
from resources.webhook import URL_VARIABLE, webhook_url


def token_results(services: Services) -> Iterator[Result]:
    settings = services.settings
    yield from github_results(services)
    for name in sorted({grant.token_env for grant in settings.incidents.grants} - {""}):
        yield attempt(f"token {name}", partial(_control_token, name))
    if settings.approvals.allowed_signers:
        yield attempt("signatures", partial(_signers, services))
    else:
        yield skipped("signatures", "Without approvals.allowed_signers, a name is only a claim.")
    if os.environ.get(URL_VARIABLE, "").strip():
        yield attempt("webhook", lambda: webhook_url() and "Its URL is usable. Nothing was sent.")
    else:
        yield skipped("webhook", f"{URL_VARIABLE} is not set.")


def _control_token(variable: str) -> str:
    if not os.environ.get(variable, "").strip():
        message = "An incident grant names it, but it is not set."
        raise Caution("no_control_token", message, "Export it wherever controls are sent.")
    return "It is set."


def _signers(services: Services) -> str:
    if not shutil.which("ssh-keygen"):
        raise BadInput("ssh_keygen_missing", "ssh-keygen is not on the PATH.", "Install OpenSSH.")
    path = signers_file(services)
    lines = [line.strip() for line in read_text(path).split("\n")]
    keys = [line for line in lines if line and not line.startswith("#")]
    if not keys:
        message = f"{path} lists no key, so nobody can approve."
        raise BadInput("no_signers", message, "Add a line for each approver: NAME, then the key.")
    return f"Keys in {path}: {len(keys)}."
