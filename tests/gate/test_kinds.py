from datetime import timedelta

import pytest

from stayhand import Blocked, Effect
from stayhand.gate.gate import SimulatedGate
from tests.gate.desk import Desk, fate, rules, sqlite_only

pytestmark = sqlite_only


def declare(gate, kind, **options):
    return gate.tool(kind, name="act", **{"undo": lambda action: None, **options})(lambda: "acted")


@pytest.mark.parametrize(
    ("kind", "default", "status"),
    [
        ("undoable", None, "done"),
        ("undoable", "refuse", "done"),
        ("compensable", None, "awaiting_approval"),
        ("compensable", "hold", "held"),
        ("final", None, "awaiting_approval"),
        ("final", "run", "done"),
        ("final", "hold", "held"),
        ("final", "refuse", "refused"),
    ],
)
def test_with_no_tiers_the_kind_and_the_default_decide(make_gate, kind, default, status):
    assert declare(make_gate(default and {"default": default}), kind)().status == status


@pytest.mark.parametrize(
    "policy",
    [None, {"default": "run"}, rules("act", route="run"), rules("act", route="approve"), rules("atc", kind="read")],
)
def test_an_unclassified_tool_counts_as_final_and_always_asks(make_gate, policy):
    outcome = declare(make_gate(policy), None)()
    assert (outcome.status, outcome.code, outcome.kind) == ("awaiting_approval", "unclassified", "final")


@pytest.mark.parametrize(
    ("code", "policy", "holds"),
    [
        ("undoable", "final", "final"),
        ("final", "undoable", "final"),
        ("final", "read", "final"),
        ("read", "final", "final"),
        ("undoable", "compensable", "compensable"),
        (None, "undoable", "undoable"),
    ],
)
def test_where_code_and_policy_both_give_a_kind_the_stricter_holds(make_gate, code, policy, holds):
    gate = make_gate(rules("act", kind=policy))
    declare(gate, code)
    outcome = gate.call("act", {})
    assert (outcome.kind, outcome.status) == (holds, "done" if holds == "undoable" else "awaiting_approval")


def test_a_tool_with_no_undo_is_final_whatever_the_policy_says(make_gate):
    outcome = declare(make_gate(rules("act", kind="undoable")), None, undo=None)()
    assert (outcome.kind, outcome.status) == ("final", "awaiting_approval")


@pytest.mark.parametrize(("policy", "options"), [(None, {"public": True}), (rules("act", public=True), {})])
def test_anything_public_is_gated_as_final(make_gate, policy, options):
    outcome = declare(make_gate(policy), "undoable", **options)()
    assert (outcome.kind, outcome.status) == ("final", "awaiting_approval")


@pytest.mark.parametrize(
    ("given", "records"), [({}, 0), ({"route": "run"}, 2), ({"limits": [{"calls": 9, "per": "run"}]}, 2)]
)
def test_a_read_gives_its_value_and_is_recorded_only_with_tiers_or_limits(make_gate, maria, given, records):
    desk = Desk(make_gate, rules("look", **given))
    assert [desk.look("o1"), desk.look("o1")] == [{"order": "o1"}] * 2
    assert len(maria.actions()) == records


def test_a_read_that_asks_raises_and_once_approved_runs_once_when_called_again(make_gate, maria):
    desk = Desk(make_gate, rules("look", route="approve"))
    with pytest.raises(Blocked) as blocked:
        desk.look("o1")
    maria.approve(blocked.value.outcome.id)
    desk.gate.work()
    assert desk.look("o1") == {"order": "o1"}
    with pytest.raises(Blocked):
        desk.look("o1")


def test_the_first_matching_tier_decides(make_gate):
    tiers = [
        {"name": "disputed", "when": "facts.disputed", "route": "refuse", "message": "Ask the legal team"},
        {"name": "large", "when": "effect.count > 2", "route": "approve"},
        {"name": "usual", "route": "run"},
    ]
    act = Desk(make_gate, rules("act", tiers=tiers)).tool()
    outcomes = [act(facts={"disputed": disputed}, count=n) for disputed, n in [(True, 3), (False, 3), (False, 1)]]
    assert [(outcome.tier, outcome.status) for outcome in outcomes] == [
        ("disputed", "refused"),
        ("large", "awaiting_approval"),
        ("usual", "done"),
    ]
    assert "Ask the legal team" in outcomes[0].message


@pytest.mark.parametrize(
    "when",
    ["args.amount > 100", "effect.worth > 100", "facts.absent", "facts.nothing", "facts.text", "1 / facts.zero > 0"],
)
def test_a_rule_that_cannot_be_evaluated_never_means_run(make_gate, when):
    desk = Desk(make_gate, rules("act", tiers=[{"when": when, "route": "refuse"}, {"route": "run"}]))
    outcome = desk.tool()(facts={"nothing": None, "text": "no", "zero": 0})
    assert (outcome.status, outcome.code, desk.did) == ("refused", "policy_error", [])


def test_an_exact_tool_name_wins_over_a_glob(make_gate):
    desk = Desk(make_gate, {"tools": {"*": {"route": "refuse"}, "refund": {"route": "run"}}})
    assert [fate(desk.refund("o1")), fate(desk.send("a@example.com"))] == ["done", "policy"]


def test_an_uncertain_effect_asks(make_gate):
    assert Desk(make_gate).tool("undoable")(uncertain=True).status == "awaiting_approval"


def test_a_call_whose_undo_window_has_already_closed_is_final(make_gate, maria, clock):
    desk = Desk(make_gate, {"default": "approve"})
    act = desk.tool("undoable")
    assert act(undo_until=clock.now + timedelta(seconds=1)).undo
    late = act(undo_until=clock.now)
    assert (late.status, late.kind) == ("awaiting_approval", "final")
    maria.approve(late.id)
    desk.gate.work()
    done = desk.gate.outcome(late.id)
    assert (done.status, done.undo, done.undo_until) == ("done", None, None)


def test_only_a_replay_takes_the_policys_word_that_a_tool_can_be_undone(make_gate):
    policy = rules("act", kind="undoable")
    with SimulatedGate("replay", policy=policy) as replay:
        kinds = [declare(gate, None, undo=None)().kind for gate in (replay, make_gate(policy))]
    assert kinds == ["undoable", "final"]


def test_a_limit_across_tools_that_names_reads_records_and_counts_them(make_gate, maria):
    desk = Desk(make_gate, {"limits": [{"calls": 1, "kind": "read", "per": "run"}]})
    assert [fate(desk.gate.call("look", {"order": order})) for order in "ab"] == ["done", "limit"]
    assert len(maria.actions()) == 2


def test_an_argument_is_never_taken_for_the_fact_of_the_same_name(make_gate):
    gate = make_gate(rules("act", tiers=[{"when": "facts.verified", "route": "run"}, {"route": "refuse"}]))
    act = gate.tool("final", name="act", preview=lambda known: Effect(facts=known))(lambda known, verified: None)
    assert [fate(act(known, verified=True)) for known in ({"verified": False}, {})] == ["policy", "policy_error"]
