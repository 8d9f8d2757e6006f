import pytest

from stayhand import Error, Money
from tests.gate.desk import sqlite_only
from tests.gate.shop import Shop, policy

ASK, HOLD = policy("approve"), policy("hold", hold="90s")


def approved(shop, maria, amount=10):
    asked = shop.refund("a", amount)
    maria.approve(asked.id)
    return asked


def test_an_approval_is_void_if_the_extent_grew_and_the_new_request_shows_how(make_gate, maria):
    shop = Shop(make_gate(ASK))
    shop.effect = {"affected": {"seats": 45}}
    asked = approved(shop, maria)
    shop.effect = {"affected": {"seats": 450}}
    successor = maria.show(shop.worked(asked).superseded_by)
    assert (successor.status, successor.approved_by, shop.paid) == ("awaiting_approval", [], [])
    assert dict(successor.rows()).get("Changed") == ["affected: seats 45 → 450"]
    with pytest.raises(Error, match="digest"):
        maria.approve(successor.id, digest=asked.digest)
    maria.approve(successor.id)
    shop.gate.work()
    assert (shop.refund("a").id, shop.paid) == (successor.id, [("a", 10)])


@sqlite_only
@pytest.mark.parametrize(
    ("field", "value", "status"),
    [
        ("account", "someone", "superseded"),
        ("targets", ["a", "b"], "superseded"),
        ("targets", ["b"], "superseded"),
        ("count", 2, "superseded"),
        ("amount", Money(9, "GBP"), "superseded"),
        ("recipients", ["x@example.com"], "superseded"),
        ("links", ["example.com"], "superseded"),
        ("changes", {"plan": ("a", "b")}, "superseded"),
        ("contact", "x@example.com", "superseded"),
        ("tenant", "another", "refused"),
        ("count", "not a number", "refused"),
        ("summary", "Other words", "done"),
        ("facts", {"seen": 2}, "done"),
    ],
)
def test_what_a_change_in_the_preview_does_to_an_approval(make_gate, maria, field, value, status):
    shop = Shop(make_gate(ASK))
    asked = approved(shop, maria)
    shop.effect = {field: value}
    assert (shop.worked(asked).status, bool(shop.paid)) == (status, status == "done")


@sqlite_only
@pytest.mark.parametrize("tolerance", ["5%", 5])
@pytest.mark.parametrize(("now", "status"), [("95", "done"), ("94.99", "superseded"), ("100.01", "superseded")])
def test_tolerance_lets_an_amount_fall_a_little_and_never_rise(make_gate, maria, tolerance, now, status):
    shop = Shop(make_gate(policy("approve", tool={"tolerance": tolerance})))
    asked = approved(shop, maria, 100)
    shop.effect = {"amount": Money(now, "GBP")}
    assert shop.worked(asked).status == status


def test_a_successor_needs_at_least_what_the_old_action_needed(make_gate, maria):
    tiers = [{"name": "big", "when": "effect.worth > 50", "route": "approve"}, {"name": "small", "route": "run"}]
    shop = Shop(make_gate(policy(tool={"tiers": tiers})))
    asked = approved(shop, maria, 100)
    shop.effect = {"amount": Money(1, "GBP")}
    assert (maria.show(shop.worked(asked).superseded_by).status, shop.paid) == ("awaiting_approval", [])


def test_a_changed_hold_starts_again_once_and_then_asks(make_gate, maria, clock):
    shop, seen = Shop(make_gate(HOLD)), []
    action = shop.refund("a")
    for count in (2, 3):
        shop.effect = {"count": count}
        clock.advance(seconds=90)
        action = maria.show(shop.worked(action).superseded_by)
        seen.append(action.status)
    assert (seen, shop.paid) == (["held", "awaiting_approval"], [])


def test_the_tier_is_judged_again_on_fresh_facts(make_gate, maria):
    tiers = [{"name": "no", "when": "facts.disputed", "route": "refuse"}, {"name": "ask", "route": "approve"}]
    shop = Shop(make_gate(policy(tool={"tiers": tiers})))
    shop.effect = {"facts": {"disputed": False}}
    asked = approved(shop, maria)
    shop.effect = {"facts": {"disputed": True}}
    assert (shop.worked(asked).status, shop.paid) == ("refused", [])


@pytest.mark.parametrize("worker", ["old", "new"])
@pytest.mark.parametrize(
    ("newer", "status"),
    [
        (policy("refuse"), "refused"),
        (ASK, "awaiting_approval"),
        (policy("hold", hold="1h"), "held"),
        (policy("hold", hold="90s", tool={"limits": [{"worth": 5, "per": "tenant", "within": "1h"}]}), "refused"),
    ],
    ids=["refuse", "approve", "longer hold", "limit"],
)
def test_the_most_recently_loaded_policy_binds_every_process(make_gate, clock, worker, newer, status):
    shops = {"old": Shop(make_gate(HOLD)), "new": Shop(make_gate(newer))}
    held = shops["old"].refund("a")
    shops["new"].gate.work()
    clock.advance(seconds=90)
    assert (shops[worker].worked(held).status, shops[worker].paid) == (status, [])


def test_a_looser_policy_does_not_release_what_was_asked(make_gate):
    asked = Shop(make_gate(ASK)).refund("a")
    loose = Shop(make_gate(policy("run")))
    assert loose.worked(asked).status == loose.refund("a").status == "awaiting_approval"


def test_an_approval_lapses_with_its_approvers_membership(make_gate, maria):
    def staffed(*people):
        return policy("approve", approvers="finance", top={"approvals": {"groups": {"finance": list(people)}}})

    shop = Shop(make_gate(staffed("maria", "omar")))
    asked = approved(shop, maria)
    make_gate(staffed("omar")).work()
    assert (shop.worked(asked).status, shop.paid) == ("awaiting_approval", [])


def test_a_stop_holds_back_what_was_approved(make_gate, maria):
    shop = Shop(make_gate(ASK))
    asked = approved(shop, maria)
    maria.stop("incident")
    shop.gate.work()
    maria.resume()
    assert (shop.worked(asked).status, shop.paid) == ("awaiting_approval", [])


def test_a_delayed_action_is_undone_to_the_state_just_before_it_ran(make_gate, maria):
    shop = Shop(make_gate({"tools": {"set_plan": {"route": "approve"}}}))
    asked = shop.set_plan("c", "pro")
    shop.plans["c"] = "team"
    maria.approve(asked.id)
    shop.gate.work()
    maria.undo(asked.id)
    assert (shop.worked(asked).status, shop.plans) == ("undone", {"c": "team"})
