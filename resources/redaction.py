"""Keeping the environment's secrets out of what another program said."""

import os
import re

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSWORD|_KEY$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)([^/\s:@]*):[^/\s]+@")
# A GitHub App's tokens are made as we run, so no variable holds them.
_APP_TOKEN = re.compile(r"\bghs_[\w.-]{20,}|\beyJ[\w-]+\.eyJ[\w-]+\.[\w-]+")
_SHORTEST = 8  # a shorter value is more likely a flag or a word, and would garble the text


def without_secrets(text: str) -> str:
    """Each secret is replaced by its variable's name, and any other by stars."""
    values = {os.environ[name].strip(): name for name in os.environ if _SECRET_NAME.search(name)}
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= _SHORTEST:
            text = text.replace(value, f"${values[value]}")
    return _URL_PASSWORD.sub(r"\1:***@", _APP_TOKEN.sub("***", text))
