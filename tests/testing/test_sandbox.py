import socket
import threading
from pathlib import Path

import pytest

from stayhand import Effect, Error, Gate, NotFound
from stayhand.testing import isolated
from tests.testing.shop import RUN, Shop


def test_a_running_gate_is_put_back_as_it_was_even_after_an_error(make_gate, maria):
    gate, sent = make_gate(), []
    send = gate.tool("final", name="send")(lambda to: sent.append(to))
    real, ledger = send("real"), gate.ledger
    gate.start()
    with pytest.raises(ZeroDivisionError), isolated(gate) as sandbox:
        with pytest.raises(NotFound):
            gate.outcome(real.id)
        with gate.run():
            assert sandbox.approve(send("test")).status == "done"
        sandbox.operator().stop()
        raise ZeroDivisionError
    assert gate.ledger is ledger
    assert [card.id for card in maria.actions()] == [real.id]
    assert send("real").repeat  # neither the test's stop nor its run is remembered
    maria.approve(real.id)
    assert real.wait(60).status == "done"  # its worker is back
    assert sent == ["test", "real"]


def test_nobody_is_notified_or_asked():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        settings = {"notify": {"approval": [url]}, "webhook_secret": "whsec_" + "A" * 44}
        gate = Gate("mailer", settings=settings, ask="terminal")
        assert gate.settings.sends_anything
        send = gate.tool("final", name="send")(lambda to: None)
        with isolated(gate) as sandbox:
            assert send("a@example.com").status == "awaiting_approval"
            sandbox.advance(minutes=5)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not Path(gate.ledger.location).exists()


def test_a_purge_does_not_sweep_the_real_undo_data():
    gate, swept = Gate("files"), []
    gate.on_purge(lambda: swept.append(True))
    with isolated(gate):
        gate.purge(execute=True)
    assert swept == []
    with gate:
        gate.purge(execute=True)
    assert swept == [True]


def test_a_tool_that_outlives_its_timeout_never_reaches_the_real_ledger():
    gate, go, ended = Gate("slow"), threading.Event(), []
    slow = gate.tool("undoable", name="slow", undo=print, timeout=0.01)(lambda: ended.append(go.wait(60)))
    with isolated(gate):
        assert slow().status == "unknown"
        threading.Timer(0.3, go.set).start()
    assert ended == [True]
    assert not Path(gate.ledger.location).exists()


def test_time_passes_as_with_a_worker():
    shop = Shop({"tools": {"refund": {"route": "hold", "hold": "90s"}}})
    with isolated(shop.gate) as sandbox, shop.gate.run(**RUN):
        held = shop.tool("ord_1")
        sandbox.advance(seconds=89)
        assert shop.data["refunds"] == []
        sandbox.advance(days=1)
        assert shop.gate.outcome(held.id).status == "done"


def test_confirming_and_approving_only_what_waits_for_that():
    gate = Gate("desk", policy={"tools": {"close": {"route": "confirm"}}})
    close = gate.tool("final", name="close", preview=lambda: Effect(phrase="close it"))(lambda: "closed")
    with isolated(gate) as sandbox:
        waiting = close()
        with pytest.raises(Error, match="cannot approve"):
            sandbox.approve(waiting)
        assert sandbox.confirm(waiting).result == "closed"


def test_an_approval_that_the_policy_leaves_nobody_to_give():
    shop = Shop({"approvals": {"groups": {"finance": ["maria"]}}, "tools": {"refund": {"route": "approve"}}})
    with isolated(shop.gate) as sandbox, shop.gate.run(**RUN, actor="maria"), pytest.raises(Error, match="too few"):
        sandbox.approve(shop.tool("ord_1"))


def test_a_sandbox_that_has_ended_does_not_work_on_the_real_ledger():
    gate = Gate("mailer")
    with isolated(gate) as sandbox:
        pass
    with pytest.raises(Error, match="no longer"):
        sandbox.advance(seconds=1)
    assert not Path(gate.ledger.location).exists()
