from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pytest

from stayhand.gate.gate import SimulatedGate


@pytest.mark.parametrize(
    ("condition", "value"),
    [
        ("sum(args.value) == 0.8", [Decimal("0.1"), Decimal("0.7")]),
        ("sum(args.value) == 0.3", [0.1, 0.2]),
        ("sum(args.value) == 3", [1, 2]),
        ("args.value.getHours() == 18", datetime(2027, 1, 4, 23, tzinfo=timezone(timedelta(hours=5)))),
    ],
)
def test_rules_add_exactly_and_read_times_in_utc(condition, value):
    tiers = [{"name": "matched", "when": condition, "route": "refuse"}, {"route": "run"}]
    gate = SimulatedGate("desk", policy={"tools": {"act": {"tiers": tiers}}})
    assert gate.tool("final", name="act")(lambda value: None)(value).tier == "matched"
