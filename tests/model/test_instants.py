from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from stayhand import BadInput
from stayhand.model.instants import HOUR, SECOND, parse_duration, to_instant


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("15m", 900), ("72h", 259_200), ("30d", 2_592_000), ("1h30m", 5400), ("0.5h", 1800)],
)
def test_a_duration_is_a_number_and_a_unit(text, seconds):
    assert parse_duration(text) == seconds * SECOND


@pytest.mark.parametrize("text", [90, "90", "", "-1h", "0s", "1M", "1 month", "99999d", None, timedelta(0)])
def test_anything_else_is_no_duration(text):
    with pytest.raises(BadInput):
        parse_duration(text)


def test_the_hour_that_comes_twice_in_autumn_is_two_instants():
    first = datetime(2027, 11, 7, 1, 30, tzinfo=ZoneInfo("America/Los_Angeles"))
    assert to_instant(first.replace(fold=1)) - to_instant(first) == HOUR


def test_an_endless_duration_gets_a_short_refusal():
    with pytest.raises(BadInput, match="is not a duration") as refusal:
        parse_duration("1" * 5000 + "s")
    assert len(str(refusal.value)) < 200
