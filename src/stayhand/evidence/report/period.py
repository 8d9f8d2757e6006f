"""The start and end of a report's period, as people type them."""

from datetime import UTC, date, datetime

from stayhand.model.errors import BadInput
from stayhand.model.instants import DAY, parse_duration, to_instant


def period(since: str | None, until: str | None, now: int) -> tuple[int | None, int | None]:
    """Each is a date, a time, or how long ago. A date as `until` includes its day. With no zone, they are in UTC."""
    start = None if since is None else _instant(since.strip(), now, 0)
    end = None if until is None else _instant(until.strip(), now, DAY)
    if start is not None and end is not None and start >= end:
        raise BadInput(f"the period is empty: it begins ({since}) no earlier than it ends ({until})")
    return start, end


def _instant(text: str, now: int, into_the_day: int) -> int:
    try:
        if text[-1:].islower():
            instant = now - parse_duration(text)
        elif len(text) <= len("2027-01-04"):
            instant = to_instant(datetime.combine(date.fromisoformat(text), datetime.min.time(), UTC)) + into_the_day
        else:
            moment = datetime.fromisoformat(text)
            instant = to_instant(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError, BadInput):
        raise BadInput(
            f"{text!r:.60} is not a time; write 2027-01-04, 2027-01-04T09:30Z, or 30d for days ago"
        ) from None
    return min(max(instant, 0), now + 36_500 * DAY)
