import json
from datetime import timedelta

import pytest

from stayhand import Effect, Error
from tests.gate.shop import Shop, policy, together

HOLD = policy("hold", hold="90s")


@pytest.fixture
def shop(make_gate):
    return Shop(make_gate(HOLD))


def test_a_held_call_returns_at_once_and_says_it_has_not_happened(shop, clock):
    held = shop.refund("a")
    told = json.loads(str(held))
    assert (held.status, held.release_at, shop.paid) == ("held", clock.now + timedelta(seconds=90), [])
    assert told["message"].startswith("Not done yet")
    assert told["cancel"] == {"tool": "cancel_action", "arguments": {"action_id": held.id}}


def test_a_hold_releases_itself_when_it_ends_and_not_before(shop, clock):
    held = shop.refund("a")
    clock.advance(seconds=89)
    assert shop.worked(held).status == shop.refund("a").status == "held"
    clock.advance(seconds=1)
    assert shop.worked(held).result == "refunded 10"
    assert (shop.gate.work(), shop.paid) == (0, [("a", 10)])


def test_cancelling_inside_the_hold_means_it_never_happens(shop, clock, maria):
    held = shop.refund("a")
    maria.cancel(held.id, reason="wrong order")
    clock.advance(minutes=2)
    assert "maria: wrong order" in shop.worked(held).message
    assert (shop.refund("a").status, shop.refund("a", 9).status, shop.paid) == ("cancelled", "awaiting_approval", [])


def test_a_hold_that_has_run_cannot_be_cancelled(shop, clock, maria):
    held = shop.refund("a")
    clock.advance(minutes=2)
    shop.gate.work()
    with pytest.raises(Error, match="it is done"):
        maria.cancel(held.id)


def test_a_hold_survives_a_restart(shop, make_gate, clock):
    held = shop.refund("a")
    shop.gate.close()
    restarted = Shop(make_gate(HOLD))
    clock.advance(minutes=2)
    assert (restarted.worked(held).status, restarted.paid, restarted.keys) == ("done", [("a", 10)], [held.id])


def test_releases_at_one_moment_run_it_once(shop, make_gate, clock):
    held, shops = shop.refund("a"), [shop, Shop(make_gate(HOLD)), Shop(make_gate(HOLD))]
    clock.advance(minutes=2)
    together(*(each.gate.work for each in shops), lambda: shop.refund("a"))
    assert (shop.status(held), sum(len(each.paid) for each in shops)) == ("done", 1)


def test_a_release_that_another_overtook_during_its_preview_does_not_run_it_again(make_gate, clock):
    sent, rivals = [], []

    def describe():
        if rivals:
            rivals.pop().work()
        return Effect()

    gates = [make_gate({"default": "hold"}) for _ in range(2)]
    held, _ = (gate.tool("final", name="send", preview=describe)(lambda: sent.append(1))() for gate in gates)
    clock.advance(minutes=2)
    rivals.append(gates[1])
    gates[0].work()
    assert (gates[0].outcome(held.id).status, rivals, sent) == ("done", [], [1])


def test_a_cancel_racing_the_release_tells_the_truth(shop, clock, maria):
    for order in "abcde":
        held = shop.refund(order)
        clock.advance(minutes=2)
        answer, _ = together(lambda held=held: maria.cancel(held.id), shop.gate.work)
        assert isinstance(answer, Error) == ((order, 10) in shop.paid) == (shop.status(held) == "done")


def test_an_overdue_hold_goes_to_an_approver_and_is_not_served_twice(shop, clock, maria):
    held = shop.refund("a")
    clock.advance(seconds=91, minutes=15)
    assert (shop.worked(held).status, shop.paid) == ("awaiting_approval", [])
    maria.approve(held.id)
    assert shop.worked(held).status == "done"


def test_the_policy_says_when_a_hold_is_overdue(make_gate, clock):
    shop = Shop(make_gate(policy("hold", hold="90s", tool={"overdue_after": "2h"})))
    held = shop.refund("a")
    clock.advance(hours=1)
    assert shop.worked(held).status == "done"


def test_a_hold_on_an_approval_starts_when_it_is_approved(make_gate, clock, maria):
    shop = Shop(make_gate(policy("approve", hold="90s")))
    asked = shop.refund("a")
    clock.advance(hours=1)
    maria.approve(asked.id)
    assert shop.worked(asked).release_at == clock.now + timedelta(seconds=90)
    clock.advance(seconds=90)
    assert shop.worked(asked).status == "done"
