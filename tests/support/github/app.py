"""A GitHub App: the checks on its JSON web tokens, its installations and their tokens.

Pages are in github/docs, under content/apps/creating-github-apps/authenticating-with-a-github-app.
"""

import base64
import json
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.github.repository import Caller, Refusal

APP_ID = 4711
_WRITES = {"contents": "write", "pull_requests": "write", "statuses": "write"}


@cache
def _key(name):
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def private_key(name="ours"):
    form = serialization.PrivateFormat.TraditionalOpenSSL
    plain = serialization.NoEncryption()
    return _key(name).private_bytes(serialization.Encoding.PEM, form, plain).decode()


def _decoded(part):
    return base64.urlsafe_b64decode(part + "=" * (-len(part) % 4))


@dataclass
class Installation:
    id: int
    owner: str
    permissions: dict


class App:
    def __init__(self):
        self.installations, self.tokens = {}, {}
        self.life = 3600  # authenticating-as-a-github-app-installation.md: one hour

    def install(self, owner, **permissions):
        number = secrets.randbelow(10**9)
        self.installations[owner] = Installation(number, owner, _WRITES | permissions)

    def check(self, authorization):
        """generating-a-json-web-token-jwt-for-a-github-app.md. It uses no JWT library."""
        scheme, _, token = authorization.partition(" ")
        try:
            header, claims, signature = token.split(".")
            signed = f"{header}.{claims}".encode()
            public = _key("ours").public_key()
            public.verify(_decoded(signature), signed, padding.PKCS1v15(), hashes.SHA256())
        except (ValueError, InvalidSignature):
            raise Refusal(401, "A JSON web token could not be decoded") from None
        header, claims = json.loads(_decoded(header)), json.loads(_decoded(claims))
        if scheme != "Bearer" or header["alg"] != "RS256" or str(claims["iss"]) != str(APP_ID):
            raise Refusal(401, "A JSON web token could not be decoded")
        if not claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600:
            raise Refusal(401, "The token's times are not valid", violation=True)

    def installation_on(self, repository):
        """authenticating-as-a-github-app-installation.md: an installation is one account's."""
        if not (found := self.installations.get(repository.owner)):
            raise Refusal(404, "Not Found")
        return {"id": found.id, "account": {"login": found.owner}, "permissions": found.permissions}

    def issue(self, number):
        found = next((i for i in self.installations.values() if i.id == number), None)
        if not found:
            raise Refusal(404, "Not Found")
        token, end = f"ghs_{secrets.token_hex(18)}", int(time.time()) + self.life
        self.tokens[token] = (found, end)
        expires = datetime.fromtimestamp(end, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return {"token": token, "expires_at": expires, "permissions": found.permissions}

    def expire_tokens(self):
        self.tokens = {token: (found, 0) for token, (found, _) in self.tokens.items()}

    def caller(self, token):
        found, end = self.tokens.get(token, (None, 0))
        if time.time() >= end:
            return None
        return Caller("remediation[bot]", found.owner, "members" in found.permissions)
