import asyncio
import json
from datetime import timedelta
from decimal import Decimal

import pytest

from stayhand import Blocked, Effect, Money, NotDone, NotFound
from tests.gate.desk import Desk, rules, sqlite_only
from tests.gate.shop import raising

pytestmark = sqlite_only

ANN = "ann@example.com"


def test_an_outcome_names_the_resolved_target_and_extent_and_carries_its_undo(make_gate, clock):
    desk = Desk(make_gate)
    outcome = desk.tool("undoable")(summary="Cancel Ann's Team plan", amount=Money(1200, "GBP"), affected={"seats": 45})
    told = json.loads(str(outcome))
    assert all(words in told["message"] for words in ("Done", "Ann's Team plan", "1,200.00 GBP", "45 seats"))
    assert (told["id"], told["status"], told["result"]) == (outcome.id, "done", "acted")
    assert told["undo"] == outcome.undo == {"tool": "undo_action", "arguments": {"action_id": outcome.id}}
    assert (outcome.undo_until, outcome.cancel, outcome.code) == (clock.now + timedelta(hours=72), None, None)
    assert desk.gate.call(**outcome.undo).status == "undone"


@pytest.mark.parametrize(
    ("effect", "named"),
    [({"targets": ["sub_1"]}, "act on sub_1"), ({"count": 3}, "3 items"), ({"recipients": [ANN]}, f"to {ANN}")],
)
def test_an_outcome_with_no_summary_still_names_what_it_reached(make_gate, effect, named):
    assert named in Desk(make_gate).tool()(**effect).message


@pytest.mark.parametrize(
    ("route", "error", "opening", "next_step"),
    [
        ("hold", None, "Not done yet", "action_status"),
        ("approve", None, "Not done yet", "action_status"),
        ("confirm", None, "Not done yet", "action_status"),
        ("preview_first", None, "Not done yet", "commit_action"),
        ("refuse", None, "Refused, so this call did nothing", "tell the person"),
        ("run", NotDone("no such order"), "Not done:", "changed nothing"),
        ("run", TimeoutError(), "It is not known whether this happened", "Do not retry"),
    ],
)
def test_a_call_that_is_not_done_says_so_first_and_gives_its_id(make_gate, route, error, opening, next_step):
    gate = make_gate(rules("act", route=route))
    outcome = gate.tool("final", name="act", preview=lambda: Effect(phrase="yes"))(lambda: raising(error)())()
    told = json.loads(str(outcome))
    assert told["message"].startswith(opening) and next_step in told["message"]
    assert told["id"] == outcome.id


def test_a_final_action_offers_no_undo_and_its_json_is_compact(make_gate):
    outcome = Desk(make_gate).refund("o1")
    assert (outcome.undo, outcome.undo_until, outcome.unwrap()) == (None, None, "refunded o1")
    assert str(outcome) == json.dumps(json.loads(str(outcome)), separators=(",", ":"))


@pytest.mark.parametrize(("route", "status"), [("hold", "held"), ("approve", "awaiting_approval")])
def test_a_pause_is_a_result_that_says_it_has_not_happened_yet(make_gate, clock, route, status):
    outcome = Desk(make_gate, {"default": route}).refund("o1")
    assert (outcome.status, outcome.result, outcome.undo) == (status, None, None)
    assert outcome.message.startswith("Not done yet: Refund o1")
    assert outcome.cancel == {"tool": "cancel_action", "arguments": {"action_id": outcome.id}}
    assert outcome.release_at == (clock.now + timedelta(seconds=90) if route == "hold" else None)
    with pytest.raises(Blocked, match="Not done yet") as blocked:
        outcome.unwrap()
    assert blocked.value.outcome is outcome


def test_a_refusal_says_whether_retrying_is_pointless(make_gate):
    desk = Desk(make_gate, {"default": "refuse"})
    assert "Retrying will not help" in desk.refund("o1").message
    assert "call again" in desk.refund().message


@pytest.mark.parametrize("route", ["run", "hold", "approve", "confirm", "preview_first", "refuse"])
def test_the_model_never_sees_facts_restore_contact_or_phrase(make_gate, route):
    gate = make_gate(rules("act", tiers=[{"when": "facts.risk == 'HIDDEN'", "route": route}, {"route": "run"}]))
    effect = Effect(facts={"risk": "HIDDEN"}, restore="HIDDEN", contact="HIDDEN@example.com", phrase="HIDDEN")
    outcome = gate.tool("undoable", name="act", preview=lambda: effect, undo=print)(lambda: None)()
    status = gate.call("action_status", {"action_id": outcome.id})
    assert outcome.tier == "tier_1"
    assert "HIDDEN" not in f"{outcome} {outcome!r} {outcome.effect} {status}"


def test_a_broken_rule_does_not_show_the_model_a_fact(make_gate):
    gate = make_gate(rules("act", tiers=[{"when": "facts.allowed[facts.risk]", "route": "run"}, {"route": "refuse"}]))
    effect = Effect(facts={"risk": "HIDDEN", "allowed": {}})
    outcome = gate.tool("final", name="act", preview=lambda: effect)(lambda: None)()
    assert outcome.code == "policy_error"
    assert "HIDDEN" not in str(outcome)


@pytest.mark.parametrize("given", [{}, {"route": "run"}], ids=["unrecorded", "recorded"])
def test_a_read_called_by_name_tells_the_model_its_value(make_gate, given):
    outcome = Desk(make_gate, rules("look", **given)).gate.call("look", {"order": "o1"})
    assert outcome.result == json.loads(str(outcome)).get("result") == {"order": "o1"}


@pytest.mark.parametrize(
    ("result", "told"), [(0, 0), (False, False), ([], []), ({"n": Decimal("1.10")}, {"n": "1.10"})]
)
def test_a_result_keeps_its_type_for_the_caller_and_is_plain_json_for_the_model(make_gate, result, told):
    act = make_gate({"default": "run"}).tool("final", name="act")(lambda: result)
    for outcome in (act(), act()):
        assert (outcome.result, json.loads(str(outcome))["result"]) == (result, told)


def test_waiting_gives_the_outcome_as_it_stands_and_then_as_it_settled(make_gate, maria):
    desk = Desk(make_gate, {"default": "approve"})
    outcome = desk.refund("o1")
    assert outcome.wait(0).status == "awaiting_approval"
    maria.approve(outcome.id, digest=outcome.digest)
    desk.gate.work()
    settled = [outcome.wait(60), asyncio.run(outcome.wait_async(60)), desk.gate.outcome(outcome.id)]
    assert [(each.unwrap(), each.code, each.cancel) for each in settled] == [("refunded o1", None, None)] * 3


def test_an_undeclared_exception_is_unknown_and_says_how_to_declare_it_clean(make_gate):
    outcome = make_gate({"default": "run"}).tool("final", name="act")(lambda: 1 / 0)()
    assert outcome.status == "unknown"
    assert all(words in outcome.message for words in ("ZeroDivisionError", "fails_cleanly", "Do not retry"))


def test_a_repeat_from_another_run_offers_no_call_that_would_be_refused(make_gate):
    desk = Desk(make_gate, {"default": "hold"})
    for offered in (True, False):
        with desk.gate.run():
            assert (desk.refund("o1").cancel is not None) == offered


def test_a_gate_gives_only_its_own_actions_outcomes(make_gate):
    theirs = Desk(make_gate, name="shop").refund("o1")
    for action_id in (theirs.id, "act_missing"):
        with pytest.raises(NotFound):
            make_gate().outcome(action_id)
