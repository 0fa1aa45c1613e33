"""Durations, sizes and times of day, as people type them."""

from __future__ import annotations

import re
from typing import Any

from .errors import BadSetting

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 604800),
}
_WORDS = {"hourly": "1h", "daily": "1d", "weekly": "1w"}
_NEVER = ("never", "off", "no", "false", "none", "0")
_AMOUNT = r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*"


def is_never(value: Any) -> bool:
    """YAML reads a bare `off` or `no` as false."""
    return value is None or str(value).strip().lower() in _NEVER


def duration(value: Any, name: str) -> int:
    """Returns seconds. A bare number is refused, since seconds, minutes and hours would all be plausible."""
    text = str(value).strip().lower().removeprefix("every ")
    text = _WORDS.get(text, text)
    parts = [(float(count), _SECONDS.get(unit)) for count, unit in re.findall(_AMOUNT, text)]
    seconds = round(sum(count * (unit or 0) for count, unit in parts))
    if not re.fullmatch(f"({_AMOUNT})+", text) or not all(unit for _, unit in parts) or not 0 < seconds < 10**9:
        raise BadSetting(f"{name} is {value!r}. Give a duration with its unit, such as 90s, 5min, 6h or 2d.")
    return seconds


def retention(value: Any, name: str) -> int:
    """Returns how many seconds something is kept. Here a misread unit would delete."""
    if ambiguous := re.search(r"(\d+(?:\.\d+)?)\s*m(?:o[a-z]*)?(?![a-z])", str(value).lower()):
        raise BadSetting(
            f"{name} is {value!r}, and m can mean months or minutes. Write {float(ambiguous[1]) * 31:.0f}d for months, "
            f"or {ambiguous[1]}min for minutes."
        )
    return duration(value, name)


def age(value: Any, name: str) -> int:
    """Returns seconds, or 0 for never. It also takes months and years, at their longest."""
    if is_never(value) or not str(value).strip():
        return 0
    text = str(value).lower()
    for unit, days in ((r"mo(?:nths?)?", 31), (r"y(?:ears?|rs?)?", 366)):
        for found in list(re.finditer(rf"(\d+(?:\.\d+)?)\s*{unit}(?![a-z])", text))[::-1]:
            text = f"{text[: found.start()]}{float(found[1]) * days:f}d{text[found.end() :]}"
    try:
        return retention(text, name)
    except BadSetting:
        raise BadSetting(
            f"{name} is {value!r}. Give an age with its unit, such as 90d, 12 weeks, 6 months or 1y, or off."
        ) from None


def duration_text(seconds: float) -> str:
    for unit, length, least in (("days", 86400, 3), ("h", 3600, 2), ("min", 60, 2)):
        if seconds >= least * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{seconds:.0f} s"


def size(value: Any, name: str, whole: int | None = None) -> int:
    """Returns bytes. A percentage is allowed only if `whole` is given, and is a share of that."""
    text = str(value).strip().lower()
    share = re.fullmatch(r"(\d+(?:\.\d+)?)\s*%", text)
    if share and whole is not None and float(share[1]) <= 100:
        return int(whole * float(share[1]) / 100)
    amount = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", text)
    # A small bare number usually means that the unit was forgotten.
    if not amount or (text[-1].isdecimal() and 0 < float(text) < 10**6):
        examples = "500MB or 2GiB" if whole is None else "500MB, 2GiB or 10%"
        raise BadSetting(f"{name} is {value!r}. Give a size, such as {examples}.")
    return int(float(amount[1]) * (1024 if amount[3] else 1000) ** " kmgt".index(amount[2] or " "))


def time_of_day(value: Any, name: str) -> int:
    """Returns seconds after midnight."""
    # YAML reads an unquoted 2:30 as the number 150.
    if re.fullmatch(r"\d+", str(value)) and 60 <= int(value) < 1440 and not isinstance(value, str):
        return int(value) * 60
    match = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::00)?\s*(?:utc|z)?", str(value).strip().lower())
    if not match:
        raise BadSetting(f'{name} is {value!r}. Give a time in UTC, in quotes, such as "02:00".')
    return int(match[1]) * 3600 + int(match[2]) * 60


def count(value: Any, name: str) -> int:
    if not re.fullmatch(r"0*[1-9]\d{0,5}", str(value).strip()):
        raise BadSetting(f"{name} is {value!r}. Give a whole number, 1 or more.")
    return int(value)


def size_text(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if count >= 10 or unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"
