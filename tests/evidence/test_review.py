from decimal import Decimal

import pytest

from stayhand import Effect, Money
from stayhand.evidence.review import review
from stayhand.gate.gate import Gate

CAP = {"worth": 200, "per": "call"}
HOURLY = {"calls": 12, "per": "tenant", "within": "1h"}
NOTES = {"offsets": "We invoice it.", "seen_by": "The customer."}


@pytest.fixture
def desk(sqlite_store):
    gates = []

    def make(rules=(), kind="final", store=sqlite_store, **top):
        rules = {"route": "run", "limits": [CAP, HOURLY], "review": NOTES, **dict(rules)}
        policy = {"currency": "GBP", "on_call": "billing", "tools": {"refund": rules}, **top}
        gates.append(gate := Gate("desk", policy=policy, store=store, worker=False))

        @gate.tool(kind, preview=lambda order, amount: Effect(targets=[order], amount=Money(amount, "GBP")))
        def refund(order: int, amount: Decimal): ...

        return gate

    yield make
    for gate in gates:
        gate.close()


def worst(gate, case):
    return review(gate).tools[0].worst_case[case]


def test_a_well_configured_gate_passes(desk):
    found = review(desk())
    assert found.gaps == []
    assert len(found.tools[0].answers) == 8
    assert "12 calls, 60 items or recipients, 2,400 GBP" in found.tools[0].answers["thousand_calls"].text


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ("restore", "No: it is final."),
        ("offsets", "We invoice it."),
        ("seen_by", "The customer."),
        ("one_call", "Unattended: 5 items or recipients, 200 GBP."),
        ("ceiling", "12 calls per tenant within 1h, then refuse"),
        ("recorded", "The run, arguments, resolved effect, policy version, decision and idempotency key."),
        ("paged", "billing"),
    ],
)
def test_each_answer_comes_from_the_tool_and_its_policy(desk, question, words):
    assert words in review(desk()).tools[0].answers[question].text


def test_a_ledger_in_memory_is_a_gap(desk):
    assert [question for _, question, _ in review(desk(store=":memory:")).gaps] == ["recorded"]


@pytest.mark.parametrize(
    ("change", "gaps"),
    [
        ({"kind": None}, ["restore"]),
        ({"rules": {"review": {}}}, ["offsets", "seen_by"]),
        ({"rules": {"limits": [HOURLY]}}, ["one_call"]),
        ({"rules": {"limits": [CAP, {"calls": 3, "per": "run"}]}}, ["thousand_calls"]),
        ({"rules": {"limits": [CAP, {"calls": 3, "per": "account"}]}}, ["thousand_calls"]),
        ({"rules": {"limits": [CAP]}, "budget": {"per_tenant": 500}}, []),
        ({"rules": {"limits": [CAP]}, "limits": [{**HOURLY, "kind": "undoable"}]}, ["thousand_calls"]),
        ({"rules": {"limits": [{**CAP, "then": "approve"}, {**HOURLY, "then": "approve"}]}}, ["one_call", "ceiling"]),
        ({"on_call": None}, ["paged"]),
        ({"on_call": None, "rules": {"on_call": "finance"}}, []),
        ({"rules": {"route": "refuse", "limits": [], "review": {}}}, []),
    ],
)
def test_gaps(desk, change, gaps):
    assert [question for _, question, _ in review(desk(**change)).gaps] == gaps


def test_a_limit_that_asks_bounds_only_the_unattended(desk):
    case = worst(desk({"limits": [CAP, {**HOURLY, "then": "approve"}]}), "thousand_over_many_runs")
    assert (case.unattended.worth, case.approved.worth) == (2400, 200_000)


def test_a_limit_per_run_does_not_bound_many_runs(desk):
    gate = desk({"limits": [CAP, {"calls": 3, "per": "run"}]})
    assert worst(gate, "thousand_in_one_run").unattended.worth == 600
    assert worst(gate, "thousand_over_many_runs").unattended.worth == 200_000


@pytest.mark.parametrize(("case", "runs"), [("thousand_in_one_run", 1), ("thousand_over_many_runs", 20)])
def test_the_real_gate_runs_as_many_calls_as_the_review_says(desk, case, runs):
    gate, done = desk(), 0
    for order in range(20):
        with gate.run(id=f"run{order % runs}"):
            done += gate.call("refund", {"order": order, "amount": 0}).status == "done"
    assert done == worst(gate, case).unattended.calls < 20


def test_the_budget_bounds_one_amount_exactly(desk):
    gate = desk({"limits": []})
    most = worst(gate, "one_call").unattended.worth
    routes = [gate.call("refund", {"order": 1, "amount": amount}, dry_run=True).route for amount in (most, most + 1)]
    assert routes == ["run", "approve"]
