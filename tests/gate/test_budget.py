from decimal import Decimal

import pytest

from stayhand import Money
from tests.gate.desk import Desk, fate, rules, sqlite_only

USUAL = {"budget": {}}


@sqlite_only
@pytest.mark.parametrize(
    ("kind", "effect", "radius"),
    [
        ("undoable", {}, "0.1"),
        ("compensable", {"count": 3}, "21"),
        ("final", {"targets": list("ab"), "recipients": list("xyz")}, "30"),
        ("final", {"count": 4, "recipients": list("xyz"), "amount": Money(125, "GBP")}, "42.5"),
        ("final", {"amount": Money(100, "USD")}, "11.6"),
    ],
)
def test_blast_radius_is_weight_times_reach_plus_a_fiftieth_of_worth(make_gate, maria, kind, effect, radius):
    outcome = Desk(make_gate, {"rates": {"USD": 0.8}}).tool(kind)(**effect)
    assert Decimal(maria.show(outcome.id).to_dict()["radius"]) == Decimal(radius)


@sqlite_only
@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        ({"count": 5}, "done"),
        ({"count": 6}, "bulk"),
        ({"count": 1, "targets": list("abcdef")}, "bulk"),
        ({"recipients": [f"{n}@example.com" for n in range(1000)]}, "bulk"),
        ({"recipients": ", ".join(f"{n}@example.com" for n in range(6))}, "bulk"),
    ],
)
def test_a_write_that_touches_more_than_five_asks(make_gate, effect, expected):
    outcome = Desk(make_gate, USUAL).tool("undoable")(**effect)
    assert (fate(outcome), outcome.status == "awaiting_approval") == (expected, expected == "bulk")


@sqlite_only
def test_a_read_has_no_radius_and_is_never_bulk(make_gate, maria):
    desk = Desk(make_gate, rules("act", route="run"))
    assert desk.tool("read")(count=1000, amount=Money(500, "GBP")) == "acted"
    assert [card.record.decision.radius for card in maria.actions()] == [0]


@sqlite_only
def test_the_policy_may_set_the_weights_and_what_a_point_is_worth(make_gate, maria):
    desk = Desk(make_gate, {"budget": {"weights": {"final": 3}, "worth_per_point": 20}})
    assert Decimal(maria.show(desk.refund("o1", 100).id).to_dict()["radius"]) == 8


@sqlite_only
def test_a_tool_may_set_its_own_bulk(make_gate):
    act = Desk(make_gate, rules("act", bulk=50)).tool("undoable")
    assert [fate(act(count=count)) for count in (50, 51)] == ["done", "bulk"]


def test_a_run_draws_a_hundred_unattended_and_then_asks(make_gate):
    desk = Desk(make_gate, USUAL)
    for run in "ab":
        with desk.gate.run():
            outcomes = [desk.send(f"{run}{n}@example.com") for n in range(11)]
        assert [fate(outcome) for outcome in outcomes] == ["done"] * 10 + ["budget"]
        assert outcomes[-1].status == "awaiting_approval"


@sqlite_only
def test_a_tenth_of_a_point_past_a_hundred_asks(make_gate):
    desk = Desk(make_gate, USUAL)
    assert [fate(desk.send(list(to))) for to in ("abcde", "fghij")] == ["done", "done"]
    assert fate(desk.tool("undoable")()) == "budget"


@pytest.mark.parametrize(("top_up", "more"), [(None, 0), (20, 2)])
def test_an_approver_may_top_up_the_budget(make_gate, maria, top_up, more):
    desk = Desk(make_gate, {"budget": {"per_run": 10}})
    with desk.gate.run():
        desk.send("a")
        maria.approve(desk.send("b").id, top_up=top_up)
        desk.gate.work()
        assert [fate(desk.send(to)) for to in "cde"] == ["done"] * more + ["budget"] * (3 - more)


def test_approved_actions_draw_nothing_and_ask_whatever_the_budget_says(make_gate, maria):
    desk = Desk(make_gate, {"budget": {"per_run": 15}, **rules("refund", route="approve")})
    asked = desk.refund("o1")
    assert fate(asked) == "policy"
    maria.approve(asked.id)
    desk.gate.work()
    assert (fate(desk.send("a")), len(desk.did)) == ("done", 2)
    assert maria.show(asked.id).record.decision.radius == Decimal("10.2")


def test_a_held_action_draws_and_a_cancelled_one_gives_it_back(make_gate, maria):
    desk = Desk(make_gate, {"budget": {"per_run": 10}, "default": "hold"})
    held = desk.send("a")
    assert fate(desk.send("b")) == "budget"
    maria.cancel(held.id)
    assert desk.send("c").status == "held"


def test_a_tenants_budget_spans_its_runs_and_rolls(make_gate, clock):
    desk = Desk(make_gate, {"budget": {"per_tenant": 20, "within": "1h"}})

    def send(tenant, to):
        with desk.gate.run(tenant=tenant):
            return fate(desk.send(to))

    assert [send("acme", to) for to in "abc"] + [send("other", "d")] == ["done", "done", "budget", "done"]
    clock.advance(minutes=61)
    assert send("acme", "e") == "done"


def test_the_budget_of_a_script_with_no_run_rolls_over_thirty_minutes(make_gate, clock):
    desk = Desk(make_gate, {"budget": {"per_run": 10}})
    desk.send("a")
    clock.advance(minutes=29)
    assert fate(desk.send("b")) == "budget"
    clock.advance(minutes=2)
    assert fate(desk.send("c")) == "done"
