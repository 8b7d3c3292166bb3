"""The subject as text: its normal form, its mask, and the patterns that find it."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote

import phonenumbers

from remediation_defs.model.errors import BadInput

MOST_SUBJECTS = 100  # the engines limit the size of a pattern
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
# One address, as a spreadsheet or a mail program gives it.
_ONE = r"[^\s<>\",;]+@[^\s<>\",;]+"
_PASTED = re.compile(rf'(?:"(?P<quoted>{_ONE})"|[^<>@]*<(?P<named>{_ONE})>|(?P<bare>{_ONE}))[,;]*')
_TAG = "(?:(?:\\+|%2[Bb])[A-Za-z0-9._+=-]*)"  # of a plus-address
_HASHES = ("sha256", "sha1", "md5")
_SHORTEST_NUMBER = 7  # digits; a shorter national number is too often something else


@dataclass(frozen=True)
class Forms:
    """Which other forms of an identifier count as it."""

    copies: bool = False  # hashes, and phone numbers without their plus sign
    tagged: bool = False  # plus-addresses


_AS_GIVEN = Forms()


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
            "Put each subject on a line of its own.",
        )
    if is_phone(text):
        return "+" + "".join(filter(str.isdigit, text))
    return "".join(map(_lower, "".join(text.split()))) if is_address(text) else text


def read_subjects(typed: str) -> dict[str, int]:
    """Each subject once, with the number of its first line. Blank lines are passed over."""
    found: dict[str, int] = {}
    for number, line in enumerate(re.split(r"\r\n|[\r\n]", typed), 1):
        # Files that were joined end to end have a byte-order mark at the start of each.
        if not (text := line.strip("\ufeff\u200b\u2060").strip()):
            continue
        try:
            found.setdefault(normalise(_unwrapped(text)), number)
        except BadInput as error:
            raise BadInput(error.code, f"Line {number}: {error.message}", error.next_step) from None
    if len(found) > MOST_SUBJECTS:
        message = f"A request takes at most {MOST_SUBJECTS} subjects, and this has {len(found)}."
        raise BadInput("too_many_subjects", message, "Split it into several requests.")
    return found or {normalise(""): 1}


def _unwrapped(line: str) -> str:
    if pasted := _PASTED.fullmatch(line):
        return pasted["quoted"] or pasted["named"] or pasted["bare"]
    cells = [cell.strip(' "') for cell in re.split("[,;]", line.rstrip(",;"))]
    if len(cells) > 1 and any(re.search(r"@[\w.-]+\.\w+>?$", cell) for cell in cells):
        raise BadInput(
            "bad_subject",
            "It has an address among several values.",
            "Give only the subjects' column, with each subject on a line of its own.",
        )
    if len(cells) == 1 and is_phone(cells[0]):
        return cells[0]
    return quoted[1] if (quoted := re.fullmatch('"([^"]+)"', line)) else line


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


def is_random(value: str) -> bool:
    """Whether it is a UUID or a hash, which no other row has by chance."""
    return bool(_RANDOM.fullmatch(value))


def is_common_word(value: str) -> bool:
    return sum(map(str.isalpha, value)) >= 3 and not is_distinctive(value)


def mask(subject: str) -> str:
    """Shows at most two characters, and never the length."""
    if is_address(subject) and len(subject) >= 10:
        return f"{subject[0]}***@{subject.rpartition('@')[2][0]}***"
    return "***"


def whole(values: Iterable[str], *, national: bool = False) -> str:
    """A pattern for a value that is one of these. An address or phone may be spelled anyhow."""
    forms, exact = set[str](), set[str]()
    for each in values:
        if is_phone(each):
            forms.update(_phone(each), *[_dialled(each)] if national else [])
        elif is_address(each):
            forms.add(_SPACE.join(map(_spellings, _letters(each, spaces=False))))
        else:
            exact.add(_literal(each))
    return f"^(?:{_SPACE}(?:{_either(forms)}){_SPACE}|{_either(exact)})$"


def within(values: Iterable[str], forms: Forms = _AS_GIVEN) -> str:
    """A pattern for text that surely holds one of these, and not a longer one of someone else's.

    It finds ann@example.com in `To: <ANN@example.com>.`, and not in `mary-ann@example.com`.
    """
    addresses, keys, random = set[str](), set[str](), set[str]()
    for value in values:
        kind = addresses if is_address(value) else random if is_random(value) else keys
        kind.update(_in_text(value, forms))
        random.update(_hashes(value) if forms.copies else ())
    return (
        f"({_BEFORE_ADDRESS})(?:{_either(addresses)})({_AFTER_ADDRESS})"
        f"|({_BEFORE_KEY})(?:{_either(keys)})({_AFTER_KEY})"
        f"|{_either(random)}"  # a UUID or a hash is never part of another's by chance
    )


def near(values: Iterable[str], forms: Forms = _AS_GIVEN, weak: Iterable[str] = ()) -> str:
    """A pattern for text that may hold one of these: no letter or digit joins it.

    `weak` are addresses that may be the subject's, and phone numbers without a country.
    """
    return f"(^|[^{_LETTER}]|{_ESCAPE})(?:{_possible(values, forms, weak)})($|[^{_LETTER}])"


def anywhere(values: Iterable[str], forms: Forms, weak: Iterable[str]) -> str:
    """Matches all that `within` or `near` does. Without boundaries, it is quick to compile."""
    listed = list(values)
    hashes = (each for value in listed for each in _hashes(value) if forms.copies)
    return _either([_possible(listed, forms, weak), *hashes])


def tagged(values: Iterable[str]) -> str:
    """A pattern for a value that is one of these addresses, with any tag or with none."""
    forms = (_tagged(_untagged(each)) for each in values if is_address(each))
    return f"^{_SPACE}(?:{_either(forms)}){_SPACE}$"


def is_same(stored: str, normal: str) -> bool:
    """Whether a stored value is this subject. The audit uses it in place of any pattern."""
    if is_address(normal):
        return "".join(unicodedata.normalize("NFC", stored).lower().split()) == normal.lower()
    if is_phone(normal):
        match = phonenumbers.is_number_match(stored, normal)
        digits = "".join(filter(str.isdigit, stored))
        return match >= phonenumbers.MatchType.NSN_MATCH or digits.lstrip("0") == normal[1:]
    return stored == normal


def _either(forms: Iterable[str]) -> str:
    return "|".join(sorted(set(forms))) or _NOTHING


def _possible(values: Iterable[str], forms: Forms, weak: Iterable[str]) -> str:
    found = set()
    for value in values:
        found.update(_in_text(value, forms))
        if forms.copies and is_address(value):
            found.add(_tagged(_untagged(value)))
        elif forms.copies and (number := _parsed(value)):
            found.add(_GAP.join(phonenumbers.national_significant_number(number)))
    for value in weak if forms.copies else ():
        digits = "".join(filter(str.isdigit, value)).lstrip("0")
        if is_address(value):
            found.update(_in_text(value, _AS_GIVEN))
        elif len(digits) >= _SHORTEST_NUMBER and not is_phone(value):
            found.add(f"[0-9]{{0,4}}{_GAP}{_GAP.join(digits[-10:])}")  # after any country's code
    return _either(found)


def _in_text(value: str, forms: Forms) -> list[str]:
    if is_phone(value):
        return _phone(value) + (_dialled(value) if forms.copies else [])
    return [_tagged(value) if forms.tagged and is_address(value) else _spelled(value)]


def _spelled(value: str) -> str:
    return "".join(_spellings(c, escaped=True) for c in _letters(value))


def _tagged(address: str) -> str:
    name, _, host = address.rpartition("@")
    return f"{_spelled(name)}{_TAG}?{_spelled('@' + host)}"


def _untagged(address: str) -> str:
    name, _, host = address.rpartition("@")
    return f"{name.partition('+')[0] or name}@{host}"


def _hashes(value: str) -> set[str]:
    """Of the value as it is stored, and as advertising and mail tools tidy it before they hash."""
    if is_random(value) and "-" not in value:
        return set()
    texts = {value, value.strip().lower()}
    if is_phone(value):
        texts |= {normalise(value), normalise(value)[1:]}
    digests = (
        hashlib.new(name, text.encode(), usedforsecurity=False).hexdigest()
        for name in _HASHES
        for text in texts
    )
    return set(map(_spelled, digests))


def _phone(number: str) -> list[str]:
    return [_GAP.join((_spellings("+", escaped=True), *filter(str.isdigit, number)))]


def _parsed(value: str) -> phonenumbers.PhoneNumber | None:
    try:
        number = phonenumbers.parse(value) if is_phone(value) else None
    except phonenumbers.NumberParseException:
        return None
    return number if number and len(str(number.national_number)) >= _SHORTEST_NUMBER else None


def _dialled(value: str) -> list[str]:
    """A number with its country's code or its trunk prefix. With neither, it is only `near`."""
    if not (number := _parsed(value)):
        return []
    own = phonenumbers.national_significant_number(number)
    national = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
    digits = "".join(filter(str.isdigit, national))
    start = f"(?:(?:{_spellings('+', escaped=True)}|00){_GAP})?"
    country = _GAP.join(str(number.country_code))
    forms = [f"{start}{country}{_GAP}(?:0{_GAP})?{_GAP.join(own)}"]
    return [*forms, _GAP.join(digits)] if digits != own else forms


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
