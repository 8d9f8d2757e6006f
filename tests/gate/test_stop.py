import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from stayhand import Blocked, Effect
from stayhand.gate.reversing import AGENT
from stayhand.ledger.session import tenant_lock
from stayhand.oversight.undoing import request_undo
from tests.gate.desk import Desk, fate, rules, sqlite_only


@pytest.mark.parametrize(
    ("reach", "stopped"),
    [
        ({}, [True, True, True, True]),
        ({"gate": "desk"}, [True, True, True, False]),
        ({"tool": "refund"}, [True, False, True, True]),
        ({"tenant": "acme"}, [True, True, False, True]),
    ],
)
def test_a_stop_covers_everything_or_one_gate_tool_or_tenant(make_gate, maria, reach, stopped):
    desk, shop = Desk(make_gate), Desk(make_gate, name="shop")

    def attempt(argument):
        for tenant, gate, tool in [
            ("acme", desk.gate, desk.refund),
            ("acme", desk.gate, desk.send),
            ("other", desk.gate, desk.refund),
            ("acme", shop.gate, shop.refund),
        ]:
            with gate.run(tenant=tenant):
                yield fate(tool(argument))

    maria.stop(reason="freeze", **reach)
    assert list(attempt("a")) == ["stopped" if is_stopped else "done" for is_stopped in stopped]
    maria.resume(**reach)
    assert list(attempt("b")) == ["done"] * 4


def test_a_stop_refuses_reads_and_runs_no_preview(make_gate, maria):
    desk = Desk(make_gate)
    act = desk.gate.tool("final", name="act", preview=lambda: pytest.fail("it was previewed"))(lambda: None)
    maria.stop(reason="freeze")
    assert fate(act()) == "stopped"
    with pytest.raises(Blocked, match="stopped"):
        desk.look("o1")


def test_a_stop_during_the_preview_blocks_that_very_call(make_gate, maria):
    def describe():
        maria.stop(reason="freeze")
        return Effect()

    act = make_gate({"default": "run"}).tool("final", name="act", preview=describe)(lambda: pytest.fail("it ran"))
    assert fate(act()) == "stopped"


def test_a_stop_during_the_second_preview_holds_back_that_very_action(make_gate, maria, clock):
    gate, meanwhile, did = make_gate({"default": "hold"}), [], []

    def describe():
        if meanwhile:
            meanwhile.pop()()
        return Effect()

    held = gate.tool("final", name="act", preview=describe)(lambda: did.append("act"))()
    meanwhile.append(maria.stop)
    clock.advance(seconds=90)
    gate.work()
    assert (meanwhile, did, gate.outcome(held.id).status) == ([], [], "held")


def test_a_stop_waits_for_a_claim_that_has_not_committed(make_gate, maria):
    desk = Desk(make_gate)
    maria.show(desk.refund("o1").id)
    with ThreadPoolExecutor(1) as pool:
        with desk.gate.ledger.driver.writing(tenant_lock("desk", "acme")) as session:
            session.query("SELECT 1")
            stopping = pool.submit(maria.stop)
            assert not wait([stopping], timeout=0.5).done
        assert stopping.result() == []


@pytest.fixture
def frozen(make_gate, maria, clock):
    """A desk where a held and an approved action have fallen due during a stop."""
    desk = Desk(make_gate, {"default": "hold", **rules("refund", route="approve")})
    desk.waiting = [desk.send("a@example.com").id, desk.refund("o1").id]
    maria.approve(desk.waiting[1])
    maria.stop(reason="freeze")
    clock.advance(minutes=2)
    desk.gate.work()
    assert desk.did == []
    return desk


@pytest.mark.parametrize(
    ("choice", "status"), [({}, "awaiting_approval"), ({"due": "release"}, "done"), ({"due": "cancel"}, "cancelled")]
)
def test_what_fell_due_during_a_stop_asks_unless_released_or_cancelled(frozen, maria, choice, status):
    maria.resume(**choice)
    frozen.gate.work()
    assert [frozen.gate.outcome(action).status for action in frozen.waiting] == [status] * 2
    assert len(frozen.did) == (2 if status == "done" else 0)


def test_a_hold_that_outlasts_a_stop_keeps_its_time(make_gate, maria):
    desk = Desk(make_gate, {"default": "hold"})
    held = desk.refund("o1")
    maria.stop()
    assert maria.resume(due="release").fell_due == []
    assert desk.gate.outcome(held.id).release_at == held.release_at


def test_people_can_still_cancel_and_undo_during_a_stop(make_gate, maria):
    desk = Desk(make_gate, {"default": "hold"})
    held, done = desk.send("a@example.com"), desk.tool("undoable")()
    maria.stop(reason="freeze")
    assert fate(desk.gate.call(**done.undo)) == "stopped"
    maria.cancel(held.id)
    maria.undo(done.id)
    desk.gate.work()
    assert [desk.gate.outcome(action.id).status for action in (held, done)] == ["cancelled", "undone"]


def test_a_stop_lists_what_is_already_running_and_its_result_is_still_recorded(make_gate, maria):
    started, finish = threading.Event(), threading.Event()

    @make_gate({"default": "run"}).tool("final")
    def slow():
        started.set()
        finish.wait(60)

    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(slow)
        started.wait(60)
        running = maria.stop(reason="freeze")
        finish.set()
    assert [card.id for card in running] == [call.result().id]
    assert maria.show(call.result().id).status == "done"


@sqlite_only
def test_the_environment_stops_one_process(make_gate, clock, monkeypatch):
    desk = Desk(make_gate, {"default": "hold"})
    desk.send("a@example.com")
    monkeypatch.setenv("STAYHAND_STOP", "1")
    clock.advance(minutes=2)
    desk.gate.work()
    assert [fate(desk.gate.call(name, {"order": "o1"})) for name in ("refund", "look")] == ["stopped"] * 2
    assert desk.did == []
    monkeypatch.setenv("STAYHAND_STOP", "0")
    assert desk.refund("o1").status == "held"


def test_lifting_a_wide_stop_leaves_a_narrower_one(make_gate, maria):
    desk = Desk(make_gate)
    maria.stop(reason="fraud", tool="refund")
    maria.stop(reason="freeze")
    maria.resume()
    assert [fate(desk.refund("o1")), fate(desk.send("a@example.com"))] == ["stopped", "done"]


def test_an_undo_that_the_agent_asked_for_before_a_stop_waits_for_the_resume(make_gate, maria):
    desk = Desk(make_gate)
    done = desk.tool("undoable")()
    desk.gate.ledger.transact(None, lambda session: request_undo(session, done.record, AGENT, "agent"))
    maria.stop()
    desk.gate.work()
    assert ("undo", done.id) not in desk.did
    maria.resume()
    desk.gate.work()
    assert ("undo", done.id) in desk.did


@sqlite_only
def test_the_environment_holds_back_the_retry_of_an_unknown_outcome(make_gate, clock, monkeypatch):
    gate, tries = make_gate({"default": "run"}), []

    @gate.tool("final", idempotent=True)
    def pay():
        tries.append(1)
        raise TimeoutError

    pay()
    monkeypatch.setenv("STAYHAND_STOP", "1")
    gate.work()
    assert len(tries) == 1
    monkeypatch.delenv("STAYHAND_STOP")
    clock.advance(minutes=1)
    gate.work()
    assert len(tries) == 2


@sqlite_only
@pytest.mark.parametrize("by", ["a person", "the environment"])
def test_a_plan_drawn_up_before_a_stop_is_refused_when_it_is_submitted(make_gate, maria, monkeypatch, by):
    desk = Desk(make_gate)
    with desk.gate.run(), desk.gate.plan() as draft:
        desk.refund("o1")
    maria.stop() if by == "a person" else monkeypatch.setenv("STAYHAND_STOP", "1")
    plan = draft.submit()
    assert (plan.status, plan.code, desk.did) == ("refused", "stopped", [])
