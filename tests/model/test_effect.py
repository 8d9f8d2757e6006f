from datetime import datetime

import pytest

from stayhand import BadInput, Effect, Money


@pytest.mark.parametrize(
    ("fields", "entities"),
    [({}, 1), ({"targets": "order_1"}, 1), ({"targets": [1, "1", 2]}, 2), ({"count": 40}, 40), ({"count": 0}, 1)],
)
def test_the_count_is_the_number_of_targets_and_at_least_one(fields, entities):
    assert Effect(**fields).entities == entities


def test_several_addresses_in_one_text_are_several_recipients():
    given = ["a@example.com; Bo <b@example.com>", "A@example.com", None, "GB29 0000"]
    assert Effect(recipients=given).recipients == ["a@example.com", "b@example.com", "GB29 0000"]


@pytest.mark.parametrize(
    "fields",
    [
        {"count": -1},
        {"count": 1.5},
        {"amount": 40},
        {"account": ""},
        {"undo_until": datetime.fromisoformat("2027-01-04")},
    ],
)
def test_a_field_that_would_have_to_be_guessed_at_is_an_error(fields):
    with pytest.raises(BadInput):
        Effect(**fields)


def test_differences_show_before_and_after_for_what_a_decision_is_bound_to():
    before = Effect(targets=["a", "b"], affected={"seats": 45}, amount=Money(1, "GBP"), contact="a@example.com")
    after = Effect(targets=["b", "a"], affected={"seats": 450}, amount=Money("1.0", "GBP"), summary="New words")
    assert before.differences(after) == {"affected": "seats 45 → 450", "contact": "changed"}
