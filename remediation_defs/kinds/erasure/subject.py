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
_GAP = "[\\s\u00a0().-]*"  # between the digits of a phone number
# Scripts that put spaces between words. Next to any other letter, an identifier may start or end.
_LETTER = "A-Za-z0-9\u00c0-\u024f\u0300-\u052f\u1e00-\u1fff"
_ESCAPE = r"\\[nrt]|\\u00[0-7][0-9A-Fa-f]|%[0-9A-Fa-f]{2}"

# Neither engine can look behind, so each boundary spells out the text that makes it certain.
_LOCAL = _LETTER + "\u0530-\u0dff\u2019!#$%&'*+/=?^_`{|}~."  # and the hyphen: legal before the @
_APART = rf"[^{_LOCAL};\\-]"  # a backslash or a semicolon may belong to an escape
_FIELDS = ("mail", "address", "user", "username", "login", "recipient", "sender")
_HEADERS = ("to", "from", "cc", "bcc")


def _any_case(words: Iterable[str]) -> str:
    return "|".join("".join(f"[{c}{c.upper()}]" for c in word) for word in words)


_BEFORE_ADDRESS = "|".join(
    (
        rf"(?:^|{_APART})(?:\\?['`{{])*",  # with any opening quotes
        r"=\\?'",
        "(?:^|[^79s]|[^3]9|[^2]7|[^o]s);",  # but not HTML's &#39;, &#x27; or &apos;
        r"\.\.",
        r"\\[nrt]|(?:%|\\u00)(?:[01][0-9A-Fa-f]|2[0289Cc]|3[ABCEabce]|5[BDbd])",
        f"(?:{_any_case(_FIELDS)}|(?:^|[^{_LETTER}])(?:{_any_case(_HEADERS)}))(?:=|%3[Dd])",
        f"://[{_LETTER}_./:-]*/",
    )
)
_AFTER_ADDRESS = f"$|[^{_LETTER}.-]|[.-]+(?:$|[^{_LETTER}.-])|\\.\\."
_BEFORE_KEY = f"(?:^|[^{_LETTER}_.-])[_.-]*|\\.\\.|{_ESCAPE}"
_AFTER_KEY = f"[_.-]*(?:$|[^{_LETTER}@_.-])|\\.\\."
_RANDOM = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}", re.IGNORECASE)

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
    if is_phone(text):
        return "+" + "".join(filter(str.isdigit, text))
    return "".join(map(_lower, "".join(text.split()))) if is_address(text) else text


def is_address(text: str) -> bool:
    name, _, host = text.strip().rpartition("@")
    return bool(name and host)


def is_phone(text: str) -> bool:
    return bool(re.fullmatch(rf"\+(?:{_GAP}[0-9]){{8,15}}", text.strip()))


def is_loose(text: str) -> bool:
    """Whether it stays the same identifier in another letter case or with other spacing."""
    return is_address(text) or is_phone(text)


def is_distinctive(value: str) -> bool:
    """Whether text that contains it can only be about this person."""
    if is_address(value):
        return len(value) >= 6
    mixed = any(map(str.isalpha, value)) and any(map(str.isdigit, value))
    moment = re.match(r"\d{4}-\d\d-\d\d", value)
    return is_phone(value) or (len(value) >= 8 and mixed and not moment and " " not in value)


def mask(subject: str) -> str:
    """Shows at most two characters, and never the length."""
    if is_address(subject) and len(subject) >= 10:
        return f"{subject[0]}***@{subject.rpartition('@')[2][0]}***"
    return "***"


def whole(values: Iterable[str]) -> str:
    """A pattern for a value that is one of these addresses or phone numbers, however spelled."""
    forms = {
        _phone(each)
        if is_phone(each)
        else _SPACE.join(map(_spellings, _letters(each, spaces=False)))
        for each in values
    }
    return f"^{_SPACE}(?:{_either(forms)}){_SPACE}$"


def within(values: Iterable[str]) -> str:
    """A pattern for text that surely holds one of these, and not a longer one of someone else's.

    It finds ann@example.com in `To: <ANN@example.com>.`, and not in `mary-ann@example.com`.
    """
    addresses, keys, random = set[str](), set[str](), set[str]()
    for value in values:
        forms = addresses if is_address(value) else random if _RANDOM.fullmatch(value) else keys
        forms.add(_in_text(value))
    return (
        f"({_BEFORE_ADDRESS})(?:{_either(addresses)})({_AFTER_ADDRESS})"
        f"|({_BEFORE_KEY})(?:{_either(keys)})({_AFTER_KEY})"
        f"|{_either(random)}"  # a UUID or a hash is never part of another's by chance
    )


def near(values: Iterable[str]) -> str:
    """A pattern for text that may hold one of these: no letter or digit joins it."""
    forms = _either(map(_in_text, values))
    return f"(^|[^{_LETTER}]|{_ESCAPE})(?:{forms})($|[^{_LETTER}])"


def _either(forms: Iterable[str]) -> str:
    return "|".join(sorted(set(forms))) or _NOTHING


def _in_text(value: str) -> str:
    if is_phone(value):
        return _phone(value)
    return "".join(_spellings(c, escaped=True) for c in _letters(value))


def _phone(number: str) -> str:
    return _GAP.join((_spellings("+", escaped=True), *filter(str.isdigit, number)))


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
