import pytest

from stayhand import BadInput, Error
from tests.gate.shop import Shop, policy

TIERS = [
    {"name": "huge", "when": "effect.worth > 500", "route": "refuse"},
    {"name": "big", "when": "effect.worth > 20", "route": "approve"},
    {"name": "small", "route": "run"},
]


@pytest.fixture
def shop(make_gate):
    return Shop(make_gate(policy(tool={"tiers": TIERS})))


def edited(shop, maria, **arguments):
    asked = shop.refund("a", 100)
    maria.edit(asked.id, arguments=arguments)
    return asked, shop.worked(asked).superseded_by


def test_the_tool_gets_the_edit_and_the_agent_is_told_what_really_ran(shop, maria):
    asked, successor = edited(shop, maria, amount=40)
    maria.approve(successor)
    shop.gate.work()
    for told in (shop.refund("a", 100), shop.use("action_status", asked), asked.wait(0)):
        assert (told.id, told.status) == (successor, "done")
        assert "100 → 40" in told.message and "maria" in told.message
    assert shop.paid == [("a", 40)]


def test_the_agent_cannot_make_up_the_rest_unasked(shop, maria):
    edited(shop, maria, amount=15)
    assert (shop.refund("a", 5).status, shop.paid) == ("awaiting_approval", [("a", 15)])


@pytest.mark.parametrize(("amount", "status"), [(10, "done"), (200, "awaiting_approval"), (900, "refused")])
def test_an_edit_goes_through_the_policy_again(shop, maria, amount, status):
    _, successor = edited(shop, maria, amount=amount)
    assert maria.show(successor).status == status


def test_the_original_cannot_be_approved_once_it_is_edited(shop, maria):
    asked = shop.refund("a", 100)
    maria.edit(asked.id, arguments={"amount": 40})
    for state in ("edit", "superseded"):
        with pytest.raises(Error, match=state):
            maria.approve(asked.id)
        shop.gate.work()
    assert shop.paid == []


def test_an_invalid_edit_leaves_the_request_standing_and_says_why(shop, maria):
    asked, successor = edited(shop, maria, amount="lots")
    card = maria.show(asked.id)
    assert (successor, card.status) == (None, "awaiting_approval")
    assert "amount" in card.error


def test_an_edit_of_an_argument_that_does_not_exist_names_the_nearest(shop, maria):
    with pytest.raises(BadInput, match="amount"):
        maria.edit(shop.refund("a", 100).id, arguments={"amout": 1})


def test_a_rejection_overtakes_an_edit_that_no_worker_has_taken(shop, maria):
    asked = shop.refund("a", 100)
    maria.edit(asked.id, arguments={"amount": 10})
    maria.reject(asked.id)
    assert (shop.worked(asked).status, shop.paid) == ("rejected", [])


def test_an_edit_cannot_make_a_twin_of_what_was_done(shop, maria):
    shop.refund("b", 10)
    edited(shop, maria, order="b", amount=10)
    assert shop.paid == [("b", 10)]


def test_only_an_approver_may_edit(make_gate, make_operator):
    groups = {"approvals": {"groups": {"finance": ["maria"]}}}
    shop = Shop(make_gate(policy("approve", approvers="finance", top=groups)))
    with pytest.raises(Error, match="not in the group"):
        make_operator("ines").edit(shop.refund("a").id, arguments={"amount": 1})


def test_an_agent_that_withdraws_an_edited_call_is_told_its_new_id(shop, maria):
    asked, successor = edited(shop, maria, amount=40)
    told = shop.use("cancel_action", asked)
    assert (told.status, successor in told.message) == ("refused", True)
