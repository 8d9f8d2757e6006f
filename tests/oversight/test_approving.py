"""Who an approval is by, what it is bound to, and how many requests approvers can be sent."""

import json

import pytest

from stayhand import Error, Operator
from stayhand.ledger import actions
from tests.gate.desk import sqlite_only
from tests.gate.shop import Shop, policy

pytestmark = sqlite_only


def asking(make_gate, **approvals):
    return Shop(make_gate(policy("approve", top={"approvals": approvals})))


@pytest.mark.parametrize("name", ["", " ", None])
def test_an_operator_needs_a_name(store, name):
    with pytest.raises(Error, match="name"):
        Operator(name, store=store)


@pytest.mark.parametrize(
    ("part", "other"),
    [
        ("gate", "another"),
        ("tool", "another"),
        ("arguments", {"order": "b", "amount": 10}),
        ("effect", {"targets": ["b"]}),
        ("run", {"id": "another"}),
    ],
)
def test_the_digest_that_was_shown_approves_nothing_once_any_part_of_the_call_differs(make_gate, maria, part, other):
    asked = asking(make_gate).refund("a")

    def alter(session):
        request = json.loads(actions.request_text(session, asked.id)) | {part: other}
        text = json.dumps(request, separators=(",", ":"))
        session.write("UPDATE {actions} SET request = ? WHERE id = ?", (text, asked.id))

    maria.ledger.transact(None, alter)
    with pytest.raises(Error, match="digest"):
        maria.approve(asked.id, digest=asked.digest)


def test_the_policy_sets_how_many_may_be_unanswered_and_an_approval_frees_a_place(make_gate, maria):
    shop = asking(make_gate, unanswered_per_run=1)
    first = shop.refund("a")
    assert shop.refund("b").code == "approvers_overloaded"
    maria.approve(first.id)
    assert shop.refund("b").status == "awaiting_approval"


def test_a_request_counts_against_the_allowance_for_a_whole_day(make_gate, clock):
    shop = asking(make_gate, per_person_per_day=1)
    shop.refund("a")
    clock.advance(hours=23, minutes=59)
    assert shop.refund("b").code == "approvers_overloaded"
    clock.advance(minutes=2)
    assert shop.refund("b").status == "awaiting_approval"
