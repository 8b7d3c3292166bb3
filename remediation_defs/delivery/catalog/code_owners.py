"""Who a repository's CODEOWNERS file names for a path."""

import re
from collections.abc import Sequence

from resources.git.checkout import read_files
from resources.services import Services

# In the order in which GitHub, then GitLab, look.
GITHUB_LOCATIONS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
LOCATIONS = (*GITHUB_LOCATIONS, ".gitlab/CODEOWNERS")

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def read_rules(
    services: Services, repository: str, commit: str, locations: Sequence[str] = LOCATIONS
) -> str:
    """The text of the first of these files that the commit has."""
    files = read_files(services.home, services.settings.repository(repository), commit, locations)
    data = next((files[path] for path in locations if path in files), b"")
    return data.decode("utf-8-sig", errors="replace")


def code_owners(text: str, path: str) -> tuple[str, ...]:
    """As catalog owners.

    >>> code_owners("* @example/data\\n/models/finance/ finance@example.com", "models/a.sql")
    ('urn:li:corpGroup:data',)
    """
    return tuple(map(_owner, named_owners(text, path)))


def named_owners(text: str, path: str) -> tuple[str, ...]:
    """As the file spells them. The last rule that matches decides, even if it names nobody."""
    for line in reversed(text.splitlines()):
        words = re.findall(r"(?:\\.|\S)+", re.split(r"(?:^|\s)#", line)[0])
        # A line that opens with a bracket is a GitLab section heading.
        if words and not words[0].startswith(("[", "^[")) and _matches(words[0], path):
            return tuple(word for word in words[1:] if re.fullmatch(r"[^,()]*@[^,()]+", word))
    return ()


def _matches(pattern: str, path: str) -> bool:
    anchored = "/" in pattern.rstrip("/")
    parts = re.findall(r"\*\*/|\*\*|\\.|.", pattern.strip("/"))
    body = "".join(_WILDCARDS.get(part) or re.escape(part[-1]) for part in parts)
    if pattern.endswith("/"):
        below = "/.*"
    elif pattern.endswith("/*"):  # unlike in .gitignore, this stops at the folder's own files
        below = ""
    else:
        below = "(?:/.*)?"
    return bool(re.fullmatch(("" if anchored else "(?:.*/)?") + body + below, path))


def _owner(word: str) -> str:
    if word.startswith("@") and "/" in word:
        return f"urn:li:corpGroup:{word.rpartition('/')[2]}"
    return f"urn:li:corpuser:{word.removeprefix('@')}"
