"""When an incident's data was bad, as people type it and as the catalog keeps it."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from remediation_defs.model.errors import BadInput
from resources.catalog.port import Json

# DataHub has a field for the start and none for the end. The end is a line of the description,
# where people can also write it in DataHub's UI.
_UNTIL = "Bad data until:"
_UNTIL_LINE = re.compile(rf"^[ \t]*{_UNTIL}(.*)$", re.IGNORECASE | re.MULTILINE)
# Python takes any character between date and time, so it reads 2025-03-01+01:00 as one o'clock. It
# also reads a week as its Monday. Warehouses print a space before the offset, or the word UTC.
_MOMENT = re.compile(
    r"(?P<day>\d{4}-?\d\d-?\d\d)"
    r"(?:(?:T|\s+)(?P<time>\d[\d:.,]*)\s*(?P<offset>[+-][\d:]+)?)?"
    r"(?(offset)|(?:\s*(?:Z|UTC|GMT))?)"
)
_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_FORMS = "Write 2025-03-01, 2025-03-01T14:30 (UTC) or 2025-03-01T14:30+01:00."


@dataclass(frozen=True)
class Window:
    """In milliseconds since 1970, as DataHub counts. Both ends are included."""

    since: int | None = None
    until: int | None = None  # None while the data is still bad
    fault: str = ""  # why the end that the catalog gives was not used

    def __str__(self) -> str:
        if self.since is None:
            return "The incident does not say since when the data was bad."
        end = f"until {shown(self.until)}" if self.until is not None else "and is not yet corrected"
        return f"The data was bad from {shown(self.since)} {end}."


def shown(milliseconds: float) -> str:
    try:
        moment = _EPOCH + milliseconds * _MILLISECOND
    except OverflowError:  # someone wrote another unit to the catalog
        return f"{milliseconds} ms after 1970"
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


def stored_window(info: Json) -> Window:
    """From an incidentInfo aspect. An end that makes no sense leaves the window open."""
    since = info.get("startedAt")
    if since is not None and since > _now():
        return Window(fault="The incident's start in the catalog is in the future.")
    lines = _UNTIL_LINE.findall(info.get("description") or "")
    if since is None or not lines:
        return Window(since)
    try:
        return _ordered(since, _moment(f"`{_UNTIL}`", lines[-1], time.max))
    except BadInput as error:
        return Window(since, fault=f"The end in the incident's description is not used. {error}")


def written_window(info: Json) -> list[object]:
    """For telling whether it was edited. As read, an end that says today moves with the clock."""
    return [info.get("startedAt"), _UNTIL_LINE.findall(info.get("description") or "")]


def typed_window(since: str | None, until: str | None, stored: Window) -> Window:
    """An end that is not typed stays as stored. `open` takes the stored end away."""
    start = stored.since if since is None else _moment("--since", since, time.min)
    if until is None:
        return _ordered(start, stored.until)
    if until.strip().lower() == "open":
        return Window(start)
    if until.strip().lower() == "now":
        return _ordered(start, _now())
    return _ordered(start, _moment("--until", until, time.max))


def with_window(info: Json, window: Window) -> Json:
    """The incidentInfo aspect with this window, and the rest of its description as it was."""
    if window.since is None:
        return info
    description = _UNTIL_LINE.sub("", info.get("description") or "").strip()
    if window.until is not None:
        end = (_EPOCH + window.until * _MILLISECOND).isoformat().replace("+00:00", "Z")
        description = f"{description}\n\n{_UNTIL} {end}".strip()
    return info | {"startedAt": window.since, "description": description}


def _ordered(since: int | None, until: int | None) -> Window:
    if until is not None and since is None:
        raise BadInput("bad_window", "--until needs a start.", "Give --since too.")
    if since is not None and until is not None and until < since:
        raise BadInput(
            "bad_window",
            f"The window ends at {shown(until)}, before it starts at {shown(since)}.",
            "Correct --since or --until. A time without an offset is read as UTC.",
        )
    return Window(since, until)


def _moment(name: str, text: str, time_of_day: time) -> int:
    """A date alone stands for `time_of_day` on that day, or for now if that is yet to come."""
    text = text.strip()
    unreadable = BadInput("bad_time", f"{name} {text!r} is not an ISO 8601 date or time.", _FORMS)
    if not (parts := _MOMENT.fullmatch(text.upper())):
        raise unreadable
    try:
        clock = time.fromisoformat(f"{parts['time'] or '00'}{parts['offset'] or 'Z'}")
        earliest = datetime.combine(date.fromisoformat(parts["day"]), clock)
    except ValueError:
        raise unreadable from None
    if not 0 <= _milliseconds(earliest) <= _now():
        raise BadInput(
            "bad_time",
            f"{name} {text!r} is {'before 1970' if earliest < _EPOCH else 'in the future'}.",
            f"It is {shown(_now())} now, and a time without an offset is read as UTC. "
            "Leave --until out while the data is still bad.",
        )
    if parts["time"]:
        return _milliseconds(earliest)
    return min(_milliseconds(datetime.combine(earliest, time_of_day, UTC)), _now())


def _milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def _now() -> int:
    return _milliseconds(datetime.now(UTC))
