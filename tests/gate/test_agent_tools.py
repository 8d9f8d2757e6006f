import pytest

from tests.gate.desk import sqlite_only
from tests.gate.shop import Shop, policy

OWN = ["action_status", "cancel_action", "undo_action", "commit_action", "repeat_action"]


@pytest.fixture
def shop(make_gate):
    return Shop(make_gate(policy("run")), "compensable")


@sqlite_only
def test_the_model_gets_no_tool_that_approves_resolves_or_resumes(shop):
    assert [tool.__name__ for tool in shop.gate.agent_tools()] == ["refund", "set_plan", *OWN]


@sqlite_only
@pytest.mark.parametrize("tool", OWN)
@pytest.mark.parametrize("run", [{"id": "other"}, {"id": "theirs", "tenant": "other"}])
def test_another_runs_action_looks_like_none_at_all(shop, tool, run):
    with shop.gate.run(id="mine"):
        done = shop.set_plan("c", "pro")
    gate = shop.gate
    with gate.run(**run):
        theirs, none = (gate.call(tool, {"action_id": wanted}) for wanted in (done.id, "act_0"))
    assert (theirs.status, theirs.message, shop.worked(done).status) == ("refused", none.message, "done")


@sqlite_only
@pytest.mark.parametrize("action_id", [None, 7, "", "\x00", ["a"], "x" * 10_000], ids=range(6))
def test_a_nonsense_id_is_a_refusal(shop, action_id):
    assert shop.gate.call("undo_action", {"action_id": action_id}).status == "refused"


def test_the_agent_withdraws_a_held_action(make_gate, clock):
    shop = Shop(make_gate(policy("hold", hold="90s")))
    held = shop.refund("a")
    assert [shop.use("cancel_action", held).status for _ in range(2)] == ["cancelled", "cancelled"]
    clock.advance(minutes=2)
    assert (shop.gate.work(), shop.paid) == (0, [])


def test_cancelling_what_is_done_says_that_it_is_done(shop):
    told = shop.use("cancel_action", shop.refund("a"))
    assert (told.status, "it is done" in told.message) == ("refused", True)


def test_the_agent_undoes_an_undoable_action_alone(shop):
    done = shop.set_plan("c", "pro")
    assert (shop.gate.call(done.undo["tool"], done.undo["arguments"]).status, shop.plans) == ("undone", {"c": "free"})


def test_the_agents_compensation_asks_a_person_once(shop, maria):
    done = shop.refund("a")
    asked, again = shop.use("undo_action", done), shop.use("undo_action", done)
    assert (shop.worked(asked).status, again.id, shop.undone) == ("awaiting_approval", asked.id, [])
    maria.approve(asked.id)
    assert (shop.worked(asked).status, shop.status(done), shop.undone) == ("done", "undone", ["a"])


def test_a_rejected_undo_stays_rejected(shop, maria):
    done = shop.refund("a")
    maria.reject(shop.use("undo_action", done).id)
    assert (shop.use("undo_action", done).status, shop.worked(done).status) == ("rejected", "done")


def test_an_approved_undo_does_not_repeat_one_that_a_person_made_meanwhile(shop, maria):
    done = shop.refund("a")
    asked = shop.use("undo_action", done)
    maria.undo(done.id)
    maria.approve(asked.id)
    assert (shop.worked(asked).status, shop.undone) == ("refused", ["a"])


def test_undoing_what_a_person_approved_asks(make_gate, maria):
    shop = Shop(make_gate({"tools": {"set_plan": {"route": "approve"}}}))
    asked = shop.set_plan("c", "pro")
    maria.approve(asked.id)
    assert shop.use("undo_action", shop.worked(asked)).status == "awaiting_approval"


def test_the_policy_can_let_the_agent_compensate_alone(make_gate):
    shop = Shop(make_gate(policy(tool={"agent_undo": "run"})), "compensable")
    assert shop.use("undo_action", shop.refund("a")).status == "undone"


def test_a_deliberate_second_time_asks_and_has_its_own_key(shop, maria):
    done = shop.refund("a")
    asked, again = shop.use("repeat_action", done), shop.use("repeat_action", done)
    assert (asked.status, again.id, len(shop.paid)) == ("awaiting_approval", asked.id, 1)
    maria.approve(asked.id)
    assert (shop.worked(asked).status, shop.keys) == ("done", [done.id, asked.id])
