"""The base of every stored value, and the one way to hash one."""

import hashlib
import json

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python


class Value(BaseModel):
    """Immutable, validated on construction, and stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def digest_of(value: object) -> str:
    """SHA-256 of bytes as they are, or of anything else as canonical JSON."""
    if not isinstance(value, bytes):
        text = json.dumps(to_jsonable_python(value), sort_keys=True, separators=(",", ":"))
        value = text.encode()
    return hashlib.sha256(value).hexdigest()
