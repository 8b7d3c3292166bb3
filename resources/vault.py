"""Secrets kept encrypted in the ledger, and keyed fingerprints of them."""

import base64
import hashlib
import hmac
import json
import os
import secrets
import sqlite3
import tempfile
import time
from collections.abc import Collection
from contextlib import closing
from functools import cached_property
from typing import Any

from cryptography.fernet import Fernet, InvalidToken

from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.home import Home
from resources.ledger.values import Values

KEY_VARIABLE = "REMEDIATION_ERASURE_KEY"
KEY_FILE = "erasure.key"  # in the state folder
_SHORTEST_KEY = 32
_SECRETS = "vault"
_KEY_CHECK = "vault_key"
_CHECKPOINT_SECONDS = 60


class Vault:
    def __init__(self, home: Home, values: Values) -> None:
        self._home, self._values = home, values

    def fingerprint(self, text: str) -> str:
        """Equal for equal texts. Without the key, nobody can test a guess against it."""
        return _derive(_derive(self._key, "fingerprint"), text).hex()

    def put(self, handle: str, value: Any) -> None:
        token = self._cipher.encrypt(json.dumps(value).encode())
        self._values.put(_SECRETS, {handle: token.decode()})

    def get(self, handle: str) -> Any:
        """None if it was destroyed."""
        token = self._values.find(_SECRETS, handle)
        try:
            return json.loads(self._cipher.decrypt(token)) if token else None
        except InvalidToken:
            raise Failure(
                "vault_damaged",
                "The encrypted subject in the ledger cannot be read.",
                "Abort the migration, and make the request again.",
            ) from None

    def handles(self) -> list[str]:
        return list(self._values.list(_SECRETS))

    def destroy(self, handles: Collection[str]) -> None:
        """Needs no key."""
        self._values.delete(_SECRETS, handles)
        if self._home.ledger_file.exists():
            # SQLite zeroes the freed pages, but its log keeps their old images until this.
            with closing(sqlite3.connect(self._home.ledger_file, timeout=60)) as connection:
                deadline = time.monotonic() + _CHECKPOINT_SECONDS
                # While another checkpoint runs, SQLite answers "busy" at once instead of waiting.
                while (
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
                    and time.monotonic() < deadline
                ):
                    time.sleep(0.05)

    @cached_property
    def _cipher(self) -> Fernet:
        return Fernet(base64.urlsafe_b64encode(_derive(self._key, "encryption")))

    @cached_property
    def _key(self) -> bytes:
        """Under another key, an earlier case would silently go unrecognised. So it is checked."""
        known = self._values.find(_KEY_CHECK, "check")
        key = os.environ.get(KEY_VARIABLE, "").strip() or self._from_file(create=not known)
        if not known and len(key) < _SHORTEST_KEY:
            raise BadInput(
                "weak_key",
                f"The erasure key has fewer than {_SHORTEST_KEY} characters.",
                f"Set {KEY_VARIABLE} to the output of `openssl rand -hex 32`.",
            )
        check = _derive(os.fsencode(key), "check").hex()
        if not known:
            self._values.put(_KEY_CHECK, {"check": check})
        elif not hmac.compare_digest(known, check):
            raise BadInput(
                "wrong_key",
                "This ledger's erasure cases were made with another key.",
                f"Set {KEY_VARIABLE} to that key, or restore {self._home.root / KEY_FILE}.",
            )
        return os.fsencode(key)

    def _from_file(self, *, create: bool) -> str:
        path = self._home.root / KEY_FILE
        if create and not path.exists():
            # Linked into place, so that two first uses agree and neither reads half a key.
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
                draft.write(secrets.token_hex(32) + "\n")
                draft.flush()
                os.fsync(draft.fileno())
                try:
                    os.link(draft.name, path)
                except FileExistsError:
                    return self._from_file(create=False)
        if path.exists() and path.stat().st_mode & 0o077:
            raise BadInput("key_not_private", f"Others can read {path}.", "Run `chmod 600` on it.")
        return path.read_text(errors="replace").strip() if path.exists() else ""


def _derive(key: bytes, text: str) -> bytes:
    return hmac.digest(key, text.encode(), hashlib.sha256)
