"""Dates as people type them. They are in UTC unless they say otherwise, like the names of snapshots."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from datetime import datetime, timedelta, timezone

from . import quantities
from .errors import BadSetting, StatedbError

_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y")
_TIME = re.compile(
    r"(?:^|[ t_])(?:at )?(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(?:utc|gmt|z)? ?([+-]\d\d:?\d\d)?$"
)
_DAYS_AGO = {"today": 0, "": 0, "yesterday": 1}
_INSTANT = 1e-6

# The first call of strptime imports a module, which may be unreadable once we act as the Hermes user.
datetime.strptime("2000", "%Y")


def end_of(text: str) -> float | None:
    """Returns the last moment of the day, minute or second that the text names, or None if it is not a date."""
    period = _period(text)
    return period[1] if period else None


def end_in_the_past(text: str, name: str) -> float | None:
    """Like `end_of`, but refuses a period in the future. Otherwise a mistyped year would select the newest copy."""
    period = _period(text)
    if period and period[0] > time.time():
        raise BadSetting(
            f"{name} is {text!r}, which is {text_of(period[0])} and so in the future. It is {text_of(time.time())} on "
            "the host. Correct it, or use latest."
        )
    return period[1] if period else None


def text_of(moment: float) -> str:
    return f"{datetime(1970, 1, 1) + timedelta(seconds=max(0, moment)):%Y-%m-%d %H:%M:%S} UTC"


def exactly(moment: float) -> str:
    """Returns a text that `end_of` reads as just this moment."""
    return datetime.fromtimestamp(moment, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _period(text: str) -> tuple[float, float] | None:
    """Returns the first and the last moment of the period that the text names."""
    text = " ".join(text.lower().replace(",", " ").split())
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)(?:[-_t](\d\d)(\d\d)(\d\d)z?)?$", _spelled_out, text)
    if re.fullmatch(r"@?\d{10}(\.\d+)?", text):
        return float(text.lstrip("@")), float(text.lstrip("@")) + _rest_of_second(text)
    with suppress(StatedbError):
        if text.endswith(" ago"):
            moment = time.time() - quantities.duration(text.removesuffix(" ago"), "")
            return moment, moment
    clock = _TIME.search(text)
    day = _day(re.sub(r"(?<=\d)(st|nd|rd|th)\b| utc$", "", text[: clock.start()] if clock else text)) if text else None
    if not day or not clock:
        return (day.timestamp(), day.timestamp() + 86400 - _INSTANT) if day else None
    hour, minute, second = (float(part or 0) for part in clock.groups()[:3])
    if hour > (12 if clock[4] else 23) or minute > 59 or second >= 60:
        return None
    if clock[4]:
        hour = hour % 12 + (12 if clock[4] == "pm" else 0)
    zone = clock[5] or "+0000"
    offset = int(zone[0] + "1") * (int(zone[1:3]) * 3600 + int(zone[-2:]) * 60)
    first = day.timestamp() + hour * 3600 + minute * 60 + second - offset
    return first, first + (_rest_of_second(clock[3]) if clock[3] else 60 - _INSTANT)


def _rest_of_second(seconds: str) -> float:
    """A time with a fraction is meant exactly, to the microsecond that a float of this size can hold."""
    return _INSTANT / 2 if "." in seconds else 1 - _INSTANT


def _spelled_out(match: re.Match[str]) -> str:
    return "-".join(match.groups()[:3]) + (f" {':'.join(match.groups()[3:])}" if match[4] else "")


def _day(text: str) -> datetime | None:
    if text in _DAYS_AGO:
        midnight = datetime.now(timezone.utc).replace(hour=0, minute=0, second=0, microsecond=0)
        return midnight - timedelta(days=_DAYS_AGO[text])
    readings = set()
    for layout in (*_DAYS, "%d/%m/%Y", "%m/%d/%Y"):
        with suppress(ValueError):
            readings.add(datetime.strptime(text, layout).replace(tzinfo=timezone.utc))
    if len(readings) > 1:
        raise BadSetting(
            f"{text} can be {' or '.join(f'{each:%Y-%m-%d}' for each in sorted(readings))}. Write it that way."
        )
    return readings.pop() if readings else None
