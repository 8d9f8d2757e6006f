"""Instants and durations are whole microseconds, so no time zone can shift them."""

import re
import time
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from stayhand.model.errors import BadInput

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

Clock = Callable[[], datetime | float]
"""Gives the time now, as a datetime with a zone or as seconds since the epoch."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LONGEST = 36_500 * DAY
_MOST_CHARACTERS = 100  # the pattern takes quadratic time
_UNITS = {"ms": 1000, "s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_PART = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w) ?", re.ASCII)


def system_now() -> int:
    return time.time_ns() // 1000


def to_instant(moment: datetime | float) -> int:
    if isinstance(moment, datetime):
        return (aware(moment) - _EPOCH) // _MICROSECOND
    return round(moment * SECOND)


def to_datetime(instant: int) -> datetime:
    return _EPOCH + instant * _MICROSECOND


def optional_datetime(instant: int | None) -> datetime | None:
    return None if instant is None else to_datetime(instant)


def aware(moment: date) -> datetime:
    """The moment in UTC. A bare date means its first instant; a time with no zone is not guessed at."""
    if not isinstance(moment, date):
        raise BadInput(f"expected a datetime, not {type(moment).__name__}")
    if not isinstance(moment, datetime):
        return datetime(moment.year, moment.month, moment.day, tzinfo=UTC)
    if moment.utcoffset() is None:
        raise BadInput(f"{moment} has no time zone; give it one, as in datetime.now(UTC)")
    return moment.astimezone(UTC)


def to_duration(length: timedelta | float) -> int:
    """A timedelta, or a number of seconds."""
    return length // _MICROSECOND if isinstance(length, timedelta) else round(length * SECOND)


def parse_duration(text: object) -> int:
    """Read `90s`, `15m`, `72h`, `30d` or `1h30m`."""
    if isinstance(text, timedelta):
        length = to_duration(text)
    elif isinstance(text, str) and 0 < len(text) <= _MOST_CHARACTERS and not _PART.sub("", text):
        length = int(sum(Decimal(number) * _UNITS[unit] for number, unit in _PART.findall(text)))
    else:
        raise BadInput(f"{text!r:.60} is not a duration; write a number and a unit, as in 90s, 15m, 72h or 30d")
    if not 0 < length <= _LONGEST:
        raise BadInput(f"{text!r:.60} must be longer than zero, and at most 100 years")
    return length


def format_duration(length: int) -> str:
    """The two largest units: `1m 30s`, `3d`."""
    if length < SECOND:
        return f"{max(length, 0) // 1000}ms"
    rest = round(length / SECOND) * SECOND
    parts: list[str] = []
    for unit in "dhms":
        count, rest = divmod(rest, _UNITS[unit])
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip()


def format_instant(instant: int) -> str:
    return to_datetime(instant).strftime("%Y-%m-%d %H:%M:%S UTC")
