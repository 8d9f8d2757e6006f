"""Rules that a simpler case would seem to obey without them, since another rule gives the same answer there."""

import pytest

from stayhand import Effect, Money
from tests.gate.shop import Shop, policy, raising

HOLD = policy("hold", hold="90s")


@pytest.mark.parametrize(("hours", "repeat"), [(23, True), (25, False)])
def test_what_was_resolved_behind_its_callers_back_repeats_for_a_day(make_gate, maria, clock, hours, repeat):
    shop = Shop(make_gate(policy()))
    shop.after = raising(TimeoutError())
    with shop.gate.run():
        maria.resolve(shop.refund("a").id, happened=True)
    shop.after = lambda: None
    clock.advance(hours=hours)
    with shop.gate.run():
        again = shop.refund("a")
    assert (again.status, again.repeat, len(shop.paid)) == ("done", repeat, 2 - repeat)


def test_a_successor_in_a_milder_tier_keeps_the_group_quorum_and_hold(make_gate, make_operator, clock):
    big = {"when": "effect.worth > 50", "route": "approve", "approvers": "finance", "quorum": 2, "hold": "10m"}
    groups = {"approvals": {"groups": {"finance": ["maria", "omar"], "support": ["ines"]}}}
    shop = Shop(make_gate(policy(top=groups, tool={"tiers": [big, {"route": "run"}]})))
    maria, omar, asked = make_operator("maria"), make_operator("omar"), shop.refund("a", 100)
    maria.approve(asked.id)
    omar.approve(asked.id)
    shop.effect = {"amount": Money(1, "GBP")}
    clock.advance(minutes=10)
    successor = shop.worked(asked).superseded_by
    assert "2 approvals from finance" in str(maria.show(successor))
    assert [person.approve(successor).status for person in (maria, omar)] == ["awaiting_approval", "held"]


def test_an_overdue_hold_with_a_live_object_goes_to_an_approver_too(make_gate, clock):
    gate, paid = make_gate(HOLD), []

    @gate.tool("final", live=["connection"])
    def refund(connection):
        paid.append(connection)

    held = refund(object())
    clock.advance(seconds=91, minutes=15)
    gate.work()
    assert (gate.outcome(held.id).code, paid) == ("overdue", [])


def test_a_worker_that_lost_the_race_does_not_rerun_what_the_winner_left_unknown(make_gate, clock):
    slow, quick, meanwhile, paid = make_gate(HOLD), Shop(make_gate(HOLD)), [], []

    def describe(order, amount):
        if meanwhile:
            meanwhile.pop()()
        return Effect(summary=f"Refund {order}", amount=Money(amount, "GBP"))

    @slow.tool("final", preview=describe)
    def refund(order: str, amount: int = 10):
        paid.append(order)

    quick.effect, quick.after = {"targets": []}, raising(TimeoutError())
    held = refund("a")
    meanwhile.append(quick.gate.work)
    clock.advance(seconds=91)
    slow.work()
    assert (quick.status(held), quick.paid, paid) == ("unknown", [("a", 10)], [])


def test_a_limit_that_is_added_later_counts_an_undone_action(make_gate, maria):
    shop = Shop(make_gate(policy()), "compensable")
    done = shop.refund("a")
    maria.undo(done.id)
    assert shop.worked(done).status == "undone"
    limited = Shop(make_gate(policy(tool={"limits": [{"calls": 1, "per": "all"}]})), "compensable")
    assert limited.refund("b").code == "limit"


def test_a_hold_that_is_just_under_fifteen_minutes_overdue_still_runs(make_gate, clock):
    shop = Shop(make_gate(HOLD))
    held = shop.refund("a")
    clock.advance(seconds=89, minutes=15)
    assert shop.worked(held).status == "done"


def test_a_hold_with_a_live_object_is_left_ready_for_the_process_that_has_it(make_gate, clock):
    paid = []

    def declare(gate):
        return gate.tool("final", name="refund", live=["connection"])(lambda connection: paid.append(connection))

    holder, other = make_gate(HOLD), make_gate(HOLD)
    held = declare(holder)("could be stored")
    declare(other)
    clock.advance(seconds=90)
    other.work()
    assert (other.outcome(held.id).status, paid) == ("ready", [])
    holder.work()
    assert paid == ["could be stored"]


@pytest.mark.parametrize("change", [{"targets": ["b"]}, {"tenant": "default"}])
def test_a_change_of_target_or_tenant_supersedes_though_count_and_scope_allow_it(make_gate, clock, change):
    shop = Shop(make_gate(HOLD))
    held = shop.refund("a")
    shop.effect = change
    clock.advance(seconds=90)
    assert (shop.worked(held).status, shop.paid) == ("superseded", [])


@pytest.mark.parametrize(
    "own", [policy("refuse"), policy("hold", tool={"limits": [{"worth": 5, "per": "call"}]})], ids=["tier", "limit"]
)
def test_a_process_keeps_to_its_own_policy_though_a_looser_one_was_loaded_since(make_gate, clock, own):
    strict = Shop(make_gate(own))
    strict.gate.work()
    held = Shop(make_gate(HOLD)).refund("a")
    clock.advance(seconds=90)
    assert (strict.worked(held).status, strict.paid) == ("refused", [])
