"""Dates and durations as exports spell them. What could mean two things is refused, with the option that settles it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

from stayhand.model.errors import BadInput
from stayhand.model.instants import DAY, HOUR, MINUTE, SECOND, parse_duration, to_instant

Order = Literal["day-first", "month-first"]
Unit = Literal["seconds", "minutes", "hours"]

_NUMERIC_DATE = re.compile(r"(?<![\d:./+-])(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?![\d:])")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d{1,2})[/.](\d{1,2})")
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[+-]\d)")  # dateutil reads GMT+1 as POSIX does: an hour behind
_EPOCH_TIME = re.compile(r"(\d{10})(\d{3})?(\.\d+)?")
# Thousands that cannot be a fraction: set off by a space, twice, or before another mark.
_GROUPED = re.compile(r"\d{1,3}(?= |.\d{3}[,.])([ ,.])\d{3}(?:\1\d{3})*(?:(?!\1)[,.]\d+)?")
_FILLERS = (datetime(2000, 1, 1), datetime(2004, 3, 2))  # noqa: DTZ001
_UNITS = {"seconds": SECOND, "minutes": MINUTE, "hours": HOUR}
_UNIT_NAMES: dict[Unit, set[str]] = {
    "seconds": {"s", "sec", "secs", "seconds"},
    "minutes": {"min", "mins", "minutes"},
    "hours": {"h", "hr", "hrs", "hours"},
}
_HEADING_ZONE = re.compile(r"utc(?![a-z])(?: ?([+-]) ?(1[0-4]|0?\d):?([0-5]\d)?(?![\d.,]))?(?=(.*\d)?)", re.IGNORECASE)
_UNIT_WORD = re.compile(r"(?<=[\d ])(?:(h)(?:ou)?rs?|(m)in(?:ute)?s?|(s)ec(?:ond)?s?|(d)ays?)\b")
_LONGEST = 366 * DAY


def time_zone(name: str) -> tzinfo:
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadInput(f"there is no time zone {name!r:.60}; name one like Europe/London or UTC") from None


def order_shown_by(dates: Iterable[str]) -> Order | None:
    """A day above 12 shows the order of the whole file, unless another date shows the opposite."""
    shown: set[Order] = set()
    for text in dates:
        if match := _NUMERIC_DATE.search(text):
            first, second = int(match[1]), int(match[3])
            if min(first, second) <= 12 < max(first, second) <= 31:
                shown.add("day-first" if first > 12 else "month-first")
    return shown.pop() if len(shown) == 1 else None


def read_instant(text: str, order: Order | None, zone: tzinfo | None) -> int:
    if match := _EPOCH_TIME.fullmatch(text):
        return to_instant(float(text) / (1000 if match[2] else 1))
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        raise BadInput(f"{text!r} looks like a spreadsheet's day number; format the column as a date and export again")
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _spelled(text, order)
    if not 1970 <= moment.year <= 2200:
        raise BadInput(f"{text!r:.60} falls in the year {moment.year}")
    if moment.tzinfo is None:
        if zone is None and (":" in text or moment.hour):
            raise BadInput(f"{text!r:.60} has no clear time zone; add --timezone, as in Europe/London or UTC")
        moment = moment.replace(tzinfo=zone or UTC)
    return to_instant(moment)


def _spelled(text: str, order: Order | None) -> datetime:
    def in_iso_order(match: re.Match[str]) -> str:
        day, month, year = int(match[1]), int(match[3]), match[4]
        if order is None and day != month and max(day, month) <= 12:
            raise BadInput(f"{text!r:.60} could be either way round; add --dates day-first or --dates month-first")
        if order == "month-first" or (order is None and month > 12):
            day, month = month, day
        if month > 12:
            raise BadInput(f"{text!r:.60} is not a {order or 'valid'} date; check it, and --dates")
        return f"{year if len(year) == 4 else '20' + year}-{month:02}-{day:02}"

    plain = _NAMED_OFFSET.sub("", _NUMERIC_DATE.sub(in_iso_order, _YEAR_FIRST.sub(r"\1-\2-\3", text[:100])))
    with suppress(ValueError):  # many times quicker, and enough for most exports
        return datetime.fromisoformat(plain)
    try:
        # What the text leaves out comes from the default, so two defaults agree only on a whole date.
        one, other = (parser.parse(plain, default=filler, tzinfos=_offset_only) for filler in _FILLERS)
        if one == other and not re.match(r"\d{4}-(1[3-9]|[23]\d)", plain) and one.utcoffset() == other.utcoffset():
            return one
    except (ValueError, OverflowError):
        pass
    raise BadInput(f"{text!r:.60} is not a whole date; write it like 2027-01-31 or 2027-01-31T09:30:00Z")


def _offset_only(name: str | None, offset: int | None) -> int | None:
    """An abbreviation such as CST names several zones, so it counts as none."""
    return offset


def unit_in(heading: str) -> Unit | None:
    """The unit of a column's bare numbers. Under `took` they are seconds, as in `record_manual`."""
    words = re.findall("[a-z]+", re.sub(r"(business|calendar|working)[ _]hours", "", heading.lower()))
    named = [unit for word in words for unit, spellings in _UNIT_NAMES.items() if word in spellings]
    if ":" in heading or len(set(named)) == 1:  # `hrs:min` leads with its unit
        return named[0] if named else None
    return "seconds" if words == ["took"] else None


def zone_in(heading: str) -> tzinfo | None:
    """As in `Solved at (UTC)` or `Solved at (UTC+2)`."""
    if not (match := _HEADING_ZONE.search(heading.replace("\N{MINUS SIGN}", "-"))):
        return None
    offset = timedelta(hours=int(match[2] or 0), minutes=int(match[3] or 0))
    return timezone(-offset if match[1] == "-" else offset) if match[1] or not match[4] else None


def read_duration(text: str, unit: Unit | None, *, points_may_group: bool = False) -> int:
    if match := _GROUPED.fullmatch(text):
        text = text.replace(match[1], "")
    if match := re.fullmatch(r"(\d{1,4}):([0-5]\d):([0-5]\d(?:\.\d+)?)", text):
        length = int(match[1]) * HOUR + int(match[2]) * MINUTE + float(match[3]) * SECOND
    elif match := re.fullmatch(r"(\d{1,4}):([0-5]\d)", text):
        if unit not in ("minutes", "hours"):
            raise BadInput(f"{text!r} could start with hours or minutes; add --took-in hours or --took-in minutes")
        length = (int(match[1]) + int(match[2]) / 60) * _UNITS[unit]
    elif re.fullmatch(rf"[1-9]\d{{0,2}}[,{'.' * points_may_group}]\d{{3}}", text):
        raise BadInput(f"{text!r} could be thousands or a fraction; export the column with no thousands separator")
    elif re.fullmatch(r"\d+([.,]\d+)?([eE][+-]?\d+)?", text):
        if unit is None:
            raise BadInput(f"{text!r:.60} has no unit; add --took-in seconds, minutes or hours")
        length = float(text.replace(",", ".")) * _UNITS[unit]
    else:
        short = _UNIT_WORD.sub(lambda word: "".join(word.groups("")), text.lower())
        length = 0 if re.fullmatch("0 ?[smh]", short) else parse_duration(short[:100])
    if length > _LONGEST:
        raise BadInput(f"{text!r:.60} is longer than a year; check the column, and --took-in")
    return round(length)
