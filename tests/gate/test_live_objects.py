import gc
import threading
import weakref

import pytest

from tests.gate.desk import sqlite_only
from tests.gate.shop import run_script
from tests.waiting import eventually

ASK = {"tools": {"send": {"route": "approve"}}}


class Connection:
    def __init__(self):
        self.sent, self.lock = [], threading.Lock()


def mailer(gate):
    @gate.tool("final")
    def send(connection: Connection, to: str):
        connection.sent.append(to)

    def send_in_run(connection, run="ticket"):
        with gate.run(id=run):
            return send(connection, "ana")

    return send_in_run


@pytest.fixture
def cleared(make_gate, maria):
    gate, connection = make_gate(ASK), Connection()
    asked = mailer(gate)(connection)
    maria.approve(asked.id)
    return gate, connection, asked


def test_only_the_process_that_holds_the_objects_runs_it(cleared, make_gate):
    gate, connection, asked = cleared
    mailer(other := make_gate(ASK))
    other.work()
    waiting = other.outcome(asked.id)
    assert (waiting.status, "live objects" in waiting.message) == ("ready", True)
    gate.work()
    assert (gate.outcome(asked.id).status, connection.sent) == ("done", ["ana"])


def test_its_caller_can_come_back_in_the_same_run_with_new_objects(cleared, make_gate):
    gate, old, asked = cleared
    new = Connection()
    outcome = mailer(make_gate(ASK))(new)
    gate.work()
    assert (outcome.id, outcome.status, new.sent, old.sent) == (asked.id, "done", ["ana"], [])


def test_another_runs_objects_cannot_use_the_approval(cleared, make_gate):
    theirs = Connection()
    assert mailer(make_gate(ASK))(theirs, run="another").status != "done"
    assert theirs.sent == []


def test_it_expires_if_nobody_comes_back(cleared, clock):
    gate, connection, asked = cleared
    clock.advance(hours=4)
    gate.work()
    assert (gate.outcome(asked.id).status, connection.sent) == ("expired", [])


def test_a_method_runs_on_the_object_it_was_called_on(make_gate, maria):
    gate = make_gate(ASK)

    class Mailbox(Connection):
        @gate.tool("final")
        def send(self, to: str):
            self.sent.append(to)

    first, second = Mailbox(), Mailbox()
    first.send("ana")
    asked = second.send("ana")
    maria.approve(asked.id)
    gate.work()
    assert (first.sent, second.sent) == ([], ["ana"])


def test_an_argument_changed_after_the_call_does_not_change_what_runs(make_gate, maria):
    gate, sent, to = make_gate(ASK), [], ["ana"]

    @gate.tool("final")
    def send(to: list[str]):
        sent.extend(to)

    maria.approve(send(to).id)
    to.append("stranger")
    gate.work()
    assert sent == ["ana"]


@sqlite_only
def test_the_objects_are_let_go_once_the_action_has_ended(make_gate, maria, monkeypatch):
    monkeypatch.setattr("stayhand.gate.keeper.RENEW_EVERY", 0)
    connection = Connection()
    maria.reject(mailer(make_gate(ASK))(connection).id)
    alive = weakref.ref(connection)
    del connection
    eventually(lambda: (gc.collect(), alive() is None)[1])


def test_approving_with_no_worker_alive_says_what_to_run(make_gate, maria):
    gate = make_gate(ASK)

    @gate.tool("final")
    def send(to: str): ...

    assert "stayhand worker" in maria.advice(maria.approve(send("ana").id))


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("send('ana')", ["1 waiting for approval", "stayhand worker app:gate"]),
        ("send(threading.Lock())", ["same call is made again"]),
        ("Operator('maria').reject(send('ana').id)", []),
    ],
)
def test_exiting_with_actions_waiting_says_what_to_run(tmp_path, call, said):
    source = f"""
        import threading
        from stayhand import Gate, Operator
        gate = Gate("mailer")

        @gate.tool("final")
        def send(to): ...

        {call}
    """
    ended = run_script(tmp_path, source)
    assert (ended.returncode, bool(ended.stderr)) == (0, bool(said)), ended.stderr
    assert all(words in ended.stderr for words in said), ended.stderr


def test_a_live_object_that_was_changed_while_it_waited_is_refused(make_gate, maria):
    class Basket:
        seats = 45

        def __repr__(self):
            return f"Basket({self.seats})"

    gate, basket, bought = make_gate(), Basket(), []

    @gate.tool("final")
    def buy(basket):
        bought.append(basket.seats)

    asked = maria.approve(buy(basket).id)
    basket.seats = 450
    gate.work()
    assert (gate.outcome(asked.id).code, bought) == ("invalid_arguments", [])
