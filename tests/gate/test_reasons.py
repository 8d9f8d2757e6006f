"""An approver is told why in words, and the model is told none of it."""

import pytest

from stayhand import Effect, Money

HARD = "facts.notes.exists(note, note == 'fraud')"


@pytest.mark.parametrize(
    ("tier", "why"),
    [
        ({"name": "large", "when": "effect.worth > 100"}, "the amount is over 100 GBP (tier `large`)"),
        ({"when": "effect.worth > 100", "why": "It is past what support may give"}, "It is past what support may give"),
        ({"when": HARD, "message": "It is flagged."}, "It is flagged"),
        ({"name": "flagged", "when": HARD}, "it falls in the tier `flagged`, which looks at the notes"),
        ({"when": HARD}, "it meets one of the policy's conditions, which looks at the notes"),
    ],
)
def test_why_it_asks_is_no_raw_condition(make_gate, maria, tier, why):
    gate = make_gate(
        {"currency": "GBP", "tools": {"refund": {"tiers": [tier | {"route": "approve"}, {"route": "run"}]}}}
    )
    effect = Effect(amount=Money(250, "GBP"), facts={"notes": ["fraud"]})
    asked = gate.tool("final", name="refund", preview=lambda: effect)(lambda: None)()
    assert dict(maria.show(asked.id).rows())["Why it asks"] == [why]
    assert (why in str(asked)) == ("message" in tier)
