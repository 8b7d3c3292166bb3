"""Where a control may be sent, and how its address is shown."""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit


def url_fault(url: str) -> str:
    """Why nothing may be sent there, without quoting it. Empty for a usable URL."""
    if not url.isprintable() or " " in url:
        return "holds whitespace or a control character"
    if "#" in url:
        return "has a fragment"
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        return "is malformed"
    if "@" in parts.netloc:
        return "holds credentials"
    if parts.scheme not in ("http", "https"):
        return "is not https"
    # Parsers disagree about which host a backslash names.
    if not host or port == 0 or "\\" in parts.netloc:
        return "is malformed"
    if parts.scheme == "http" and not _is_loopback(host):
        return "is plain http to another machine"
    return ""


def shown_url(url: str) -> str:
    """Without its query, which may hold a secret. So may any part of an unusable one."""
    return "" if url_fault(url) else url.partition("?")[0]


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
