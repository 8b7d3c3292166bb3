"""Signing bytes and checking signatures with OpenSSH's `ssh-keygen -Y`."""

import re
import subprocess
import tempfile
import textwrap
from pathlib import Path

from remediation_defs.model.errors import BadInput

# A signature made for git or for anything else does not count here, nor ours there.
_NAMESPACE = "remediation-approval"
_BEGIN, _END = "-----BEGIN SSH SIGNATURE-----", "-----END SSH SIGNATURE-----"
_BODY = re.compile(r"[A-Za-z0-9+/=]{1,32768}")
_PRINCIPALS = re.compile(r'^[ \t]*("[^"\n]*"|\S+)', re.MULTILINE)


def sign(key: Path, message: bytes) -> str:
    """The signature, on one line. A `.pub` file picks that key from the SSH agent."""
    if not key.is_file():
        raise BadInput("bad_key", f"There is no key file at {key}.", "Check the path.")
    if key.suffix != ".pub" and key.stat().st_mode & 0o077:
        raise BadInput("key_not_private", f"Others can read {key}.", "Run `chmod 600` on it.")
    with tempfile.TemporaryDirectory() as folder:
        # In a file, because standard input has to stay free for the passphrase.
        (statement := Path(folder, "statement")).write_bytes(message)
        done = _keygen("sign", "-n", _NAMESPACE, "-f", str(key), str(statement))
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")
            hint = "Give an OpenSSH private key, or the .pub file of a key in your agent."
            raise BadInput("bad_key", f"Cannot sign with {key}: {cause}.", hint)
        return on_one_line(statement.with_suffix(".sig").read_text())


def on_one_line(signature: str) -> str:
    """Without its armour and line breaks, which rarely survive being pasted into YAML."""
    return "".join(signature.replace(_BEGIN, "").replace(_END, "").split())


def verifies(allowed_signers: str, name: str, message: bytes, signature: str) -> bool:
    """Whether a key that this allowed_signers text gives the name made the signature."""
    if not _BODY.fullmatch(signature):
        return False
    with tempfile.TemporaryDirectory() as folder:
        signers, armoured = Path(folder, "signers"), Path(folder, "signature")
        # Names match in any letter case, as they do in remediation.yml.
        lowered = _PRINCIPALS.sub(lambda found: found[0].lower(), allowed_signers)
        signers.write_text(lowered + "\n", encoding="utf-8")
        armoured.write_text("\n".join((_BEGIN, *textwrap.wrap(signature, 70), _END, "")))
        options = ("-n", _NAMESPACE, "-f", str(signers), "-s", str(armoured))
        return not _keygen("verify", *options, "-I", name.lower(), stdin=message).returncode


def _keygen(*arguments: str, stdin: bytes | None = None) -> subprocess.CompletedProcess[bytes]:
    try:
        command = ["ssh-keygen", "-Y", *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise BadInput(
            "ssh_keygen_missing",
            "Signed approvals need ssh-keygen, which is not installed.",
            "Install OpenSSH 8.1 or later (openssh-client on Debian).",
        ) from error
