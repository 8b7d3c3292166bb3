"""A Slack-compatible incoming webhook. Its URL is a secret, so nothing here repeats it."""

import logging
import os
import re

from remediation_defs.model.errors import BadInput, Failure
from resources.controls.urls import url_fault

URL_VARIABLE = "REMEDIATION_WEBHOOK_URL"
_CHECK = f"Check {URL_VARIABLE}."


def webhook_url() -> str:
    """Empty if there is none."""
    url = os.environ.get(URL_VARIABLE, "").strip()
    if url and (fault := url_fault(url)):
        raise BadInput("bad_webhook", f"{URL_VARIABLE} {fault}.", "Set it to the webhook's URL.")
    return url


def post(url: str, text: str, timeout: float) -> None:
    """One attempt. `text` is shown as it is: it can neither format nor mention anyone."""
    import httpx

    logging.getLogger("httpx").setLevel(logging.WARNING)  # at INFO it logs each URL
    plain = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = {"text": re.sub(r"(?<!\w)@", "@\u200b", plain), "mrkdwn": False, "unfurl_links": False}
    try:
        with httpx.stream("POST", url, json=body, timeout=timeout) as response:
            status = response.status_code
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, OSError) as error:
        message = f"The webhook did not answer ({type(error).__name__})."
        raise Failure("webhook_failed", message, _CHECK) from None
    if not httpx.codes.is_success(status):
        raise Failure("webhook_failed", f"The webhook answered {status}.", _CHECK)
