"""The subject as text: its normal form, its mask, and the patterns that find it."""

import json
import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import quote

from remediation_defs.model.errors import BadInput

_LONGEST = 320
_NOTHING = "$a"  # matches nothing, in RE2 and in PostgreSQL
_SPACE = "[\\s\u00a0]*"
# Scripts that put spaces between words. Next to any other letter, an identifier may start or end.
_LETTER = "A-Za-z0-9\u00c0-\u024f\u0300-\u052f"
_ESCAPE = r"\\[nrt]|\\u00[0-7][0-9A-Fa-f]|%[0-9A-Fa-f]{2}"
_BEFORE_ADDRESS = f"(^|[^{_LETTER}_.'+-]|(?:^|[^{_LETTER}_.'+-])[_.'+-]+|\\.\\.|{_ESCAPE})"
_AFTER_ADDRESS = f"($|[^{_LETTER}.]|\\.(?:$|[^{_LETTER}]))"
_BEFORE_WORD = f"(^|[^{_LETTER}]|{_ESCAPE})"
_AFTER_WORD = f"($|[^{_LETTER}])"

ERASED = "erased"
REPLACEMENT = rf"\1\3{ERASED}\2\4"  # keeps what stands on either side of a match of `within`


def normalise(typed: str) -> str:
    text = unicodedata.normalize("NFC", typed).strip()
    if not text:
        raise BadInput(
            "empty_subject", "The subject is empty.", "Type it at the prompt, or pipe it in."
        )
    if len(text) > _LONGEST or any(unicodedata.category(c) in ("Cc", "Cs") for c in text):
        raise BadInput(
            "bad_subject",
            f"A subject is one line of text, of at most {_LONGEST} characters.",
            "Make one request for each subject.",
        )
    return "".join(map(_lower, "".join(text.split()))) if is_address(text) else text


def is_address(text: str) -> bool:
    name, _, host = text.strip().rpartition("@")
    return bool(name and host)


def is_distinctive(value: str) -> bool:
    """Whether text that contains it can only be about this person."""
    if is_address(value):
        return len(value) >= 6
    mixed = any(map(str.isalpha, value)) and any(map(str.isdigit, value))
    moment = re.match(r"\d{4}-\d\d-\d\d", value)
    phone = re.fullmatch(r"\+[\d ()-]{9,}", value)
    return bool(phone or (len(value) >= 8 and mixed and not moment and " " not in value))


def mask(subject: str) -> str:
    """Shows at most two characters, and never the length."""
    if is_address(subject) and len(subject) >= 10:
        return f"{subject[0]}***@{subject.rpartition('@')[2][0]}***"
    return "***"


def whole(addresses: Iterable[str]) -> str:
    """A pattern for a value that is one of these, in any letter case and with any spaces."""
    forms = sorted({_SPACE.join(map(_spellings, _letters(a, spaces=False))) for a in addresses})
    return f"^{_SPACE}(?:{'|'.join(forms) or _NOTHING}){_SPACE}$"


def within(values: Iterable[str]) -> str:
    """A pattern for text that holds one of these, but not as part of a longer one.

    It finds ann@example.com in `To: <ANN@example.com>.`, and not in `joann@example.com`.
    """
    forms: dict[bool, set[str]] = {True: set(), False: set()}
    for value in values:
        forms[is_address(value)].add("".join(_spellings(c, escaped=True) for c in _letters(value)))
    addresses, words = ("|".join(sorted(forms[kind])) or _NOTHING for kind in (True, False))
    return (
        f"{_BEFORE_ADDRESS}(?:{addresses}){_AFTER_ADDRESS}|{_BEFORE_WORD}(?:{words}){_AFTER_WORD}"
    )


def _letters(value: str, *, spaces: bool = True) -> list[str]:
    text = unicodedata.normalize("NFC", value).strip()
    return [_lower(c) for c in text if spaces or not c.isspace()]


def _lower(letter: str) -> str:
    return lowered if len(lowered := letter.lower()) == 1 else letter


def _spellings(letter: str, *, escaped: bool = False) -> str:
    """Spelled out, because what an engine's own case folding covers depends on its locale."""
    if letter.isascii() and letter.isalnum():
        return f"[{letter}{letter.upper()}]" if letter.isalpha() else letter
    upper = letter.upper()
    cases = {letter, upper} if len(upper) == 1 and not upper.isascii() else {letter}
    composed = {unicodedata.normalize("NFC", c) for c in cases}
    forms = set(map(_literal, composed | {unicodedata.normalize("NFD", c) for c in cases}))
    if escaped:  # as JSON, URLs and logged SQL write it
        codes = {code for c in cases for code in (json.dumps(c)[1:-1], quote(c, safe=""))}
        forms |= {re.sub("[a-fA-F]", _either_case, _literal(code)) for code in codes}
        forms |= {r"\'\'", r"\\\'", r"\\u0027"} if letter == "'" else set()
    return f"(?:{'|'.join(sorted(forms))})"


def _either_case(match: re.Match[str]) -> str:
    return f"[{match[0].lower()}{match[0].upper()}]"


def _literal(text: str) -> str:
    return "".join(f"\\{c}" if c.isascii() and not c.isalnum() else c for c in text)
