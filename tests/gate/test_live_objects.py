import gc
import io
import threading
import uuid
import weakref
from contextlib import nullcontext
from dataclasses import dataclass
from unittest.mock import MagicMock

import pytest

from stayhand import Effect
from tests.gate.desk import fate, sqlite_only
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


class Customer:
    def __init__(self, name):
        self.name = name


class Token(str):
    def __repr__(self):
        return "***"


def closing_accounts(gate, preview=None):
    @gate.tool("final", preview=preview, live=["customer"])
    def close(customer):
        return f"closed {getattr(customer, 'name', customer)}"

    return close


@pytest.mark.parametrize("route", ["run", "approve"])
@pytest.mark.parametrize("in_runs", [False, True], ids=["no run", "a run each"])
@pytest.mark.parametrize("as_given", [Customer, str, lambda name: {"name": name}], ids=["object", "text", "dict"])
def test_a_call_that_only_its_live_objects_tell_apart_is_not_answered_as_a_repeat(make_gate, route, in_runs, as_given):
    gate, outcomes = make_gate({"default": route}), []
    close = closing_accounts(gate)
    for name in ("ann", "bob"):
        with gate.run() if in_runs else nullcontext():
            outcomes.append(close(as_given(name)))
    anns, bobs = outcomes
    assert (bobs.repeat, bobs.status) == (False, "awaiting_approval")
    assert anns.id in " ".join(bobs.why)


def test_a_method_on_another_processs_object_is_not_answered_as_a_repeat(make_gate, monkeypatch):
    gate = make_gate({"default": "run"})

    class Account(Customer):
        @gate.tool("final")
        def close(self): ...

    assert Account("ann").close().status == "done"
    monkeypatch.setattr("stayhand.gate.tool.this_process", lambda: "another")
    assert fate(Account("bob").close()) == "possible_duplicate"


@pytest.mark.parametrize(("as_given", "names"), [(Customer, ["bob", "ann", "ann"]), (str, ["ann", "bob", "ann"])])
def test_a_preview_that_names_the_account_tells_callers_apart_with_no_question(make_gate, as_given, names):
    def preview(customer):  # as for "cancel my latest order", a retry resolves to another target
        return Effect(account=getattr(customer, "name", customer), targets=[uuid.uuid4().hex])

    close = closing_accounts(make_gate({"default": "run"}), preview)
    outcomes = [close(as_given(name)) for name in names]
    assert [outcome.result for outcome in outcomes] == [f"closed {name}" for name in names]
    assert [outcome.repeat for outcome in outcomes] == [False, False, True]


@pytest.mark.parametrize(
    "customer", [Customer("ann"), "ann", {"name": "ann"}, 10**5000], ids=["object", "text", "dict", "huge"]
)
def test_the_very_same_live_object_makes_a_repeat(make_gate, customer):
    close = closing_accounts(make_gate({"default": "run"}))
    assert close(customer).id == close(customer).id


@pytest.mark.parametrize("runs", [[{"id": "one"}] * 2, [{"account": "ann"}] * 2], ids=["one run", "one account"])
def test_new_live_objects_make_a_repeat_where_the_run_says_whose_it_is(make_gate, runs):
    gate, ids = make_gate({"default": "run"}), set()
    close = closing_accounts(gate)
    for run in runs:
        with gate.run(**run):
            ids.add(close(Customer("ann")).id)
    assert len(ids) == 1


def test_a_shared_target_or_object_does_not_say_whose_call_it_is(make_gate):
    gate, signed_in = make_gate({"default": "run"}), Customer("ann")
    close = closing_accounts(gate, lambda: Effect(targets=["account:mine"]))
    with gate.run():
        assert close(signed_in).status == "done"
    signed_in.name = "bob"
    with gate.run():
        assert fate(close(signed_in)) == "possible_duplicate"


@pytest.mark.parametrize("field", ["actor", "acts_as", "facts"])
def test_with_no_account_another_persons_run_gets_no_repeat(make_gate, field):
    gate, outcomes = make_gate({"default": "run"}), []
    reset_password = gate.tool("final", name="reset_password")(lambda: "a new password")
    for name in ("ann", "ann", "bob"):
        with gate.run(**{field: {"user": (name, 1.5)} if field == "facts" else name}):
            outcomes.append(reset_password())
    assert [(fate(outcome), outcome.repeat) for outcome in outcomes] == [
        ("done", False),
        ("done", True),
        ("possible_duplicate", False),
    ]


def test_with_no_run_an_approval_is_not_spent_on_someone_elses_call(make_gate, maria):
    asked = closing_accounts(make_gate())("ann")
    maria.approve(asked.id)
    close = closing_accounts(make_gate())
    assert close("bob").status == "awaiting_approval"
    assert close("ann").id == asked.id


@pytest.mark.parametrize("route", ["run", "approve"])
@pytest.mark.parametrize(("as_given", "call_id"), [(Customer, "c1"), (str, "functions.close:0"), (Token, "call_0")])
def test_with_no_run_a_call_id_that_starts_again_makes_no_repeat(make_gate, route, as_given, call_id):
    gate = make_gate({"default": route})
    gate.tool("final", name="close", live=["customer", "region"])(lambda customer, region: None)
    _, bobs = (
        gate.call("close", {"customer": as_given(name), "region": "eu"}, call_id=call_id) for name in ("ann", "bob")
    )
    assert (bobs.repeat, bobs.status) == (False, "awaiting_approval")


def test_with_no_run_a_waiting_call_is_resumed_by_its_id_with_new_objects(make_gate):
    gate = make_gate()
    closing_accounts(gate)
    assert len({gate.call("close", {"customer": Customer("ann")}, call_id="call_x7Kq2mPz").id for _ in range(2)}) == 1


@pytest.mark.parametrize("process", ["this", "another"])
def test_another_object_as_an_argument_is_not_taken_for_the_same_write(make_gate, monkeypatch, process):
    gate = make_gate({"default": "run"})
    upload = gate.tool("final", name="upload", preview=lambda: Effect(targets=["report"]))(lambda data: None)
    with gate.run(account="ann"):
        assert upload(io.BytesIO(b"draft")).status == "done"
    if process == "another":
        monkeypatch.setattr("stayhand.gate.tool.this_process", lambda: process)
    with gate.run(account="ann"):
        assert fate(upload(io.BytesIO(b"corrected"))) == "possible_duplicate"


def test_a_caller_that_comes_back_to_its_run_in_another_process_joins_its_waiting_call(make_gate, monkeypatch):
    asked = mailer(make_gate(ASK))(Connection())
    monkeypatch.setattr("stayhand.gate.tool.this_process", lambda: "another")
    assert mailer(make_gate(ASK))(Connection()).id == asked.id


def test_a_live_argument_that_is_none_carries_nothing(make_gate):
    gate, ids = make_gate({"default": "run"}), set()
    close = closing_accounts(gate)
    for _ in range(2):
        with gate.run():
            ids.add(close(None).id)
    assert len(ids) == 1


def test_an_equal_value_as_an_argument_is_the_same(make_gate):
    class OrderId:
        def __hash__(self):
            return 7

        def __repr__(self):
            return "7"

    class InvoiceId(OrderId): ...

    refund = make_gate({"default": "run"}).tool("final", name="refund")(lambda order: None)
    assert refund(OrderId()).id == refund(OrderId()).id != refund(InvoiceId()).id


def test_with_no_run_another_processs_waiting_call_with_other_secrets_is_not_joined(tmp_path):
    source = """
        from stayhand import Gate
        close = Gate("desk", store="ledger.db").tool("final", name="close", secret=["token"])(lambda token: None)
        print(close(input()).id)
    """
    anns, bobs = (run_script(tmp_path, source, input=token).stdout for token in ("ann's token", "bob's token"))
    assert anns.startswith("act_") and bobs.startswith("act_") and anns != bobs


def test_with_no_run_a_retry_for_one_account_is_a_repeat_though_its_live_text_and_target_differ(make_gate):
    close = closing_accounts(make_gate({"default": "run"}), lambda: Effect(account="ann", targets=[uuid.uuid4().hex]))
    assert close("request 1").id == close("request 2").id


def test_a_method_knows_its_own_object_again_though_it_has_slots(make_gate):
    gate = make_gate({"default": "run"})

    @dataclass(frozen=True, slots=True)
    class Bucket:
        name: str

        @gate.tool("final")
        def empty(self): ...

    class Archive(Bucket): ...

    with gate.run():
        bucket = Bucket("logs")
        assert bucket.empty().id == bucket.empty().id
        assert fate(Archive("logs").empty()) == "possible_duplicate"


class Touchy:
    def __getattr__(self, name):
        raise RuntimeError("outside of a request")

    def __hash__(self):
        raise RuntimeError("outside of a request")


@pytest.mark.parametrize("odd", [Touchy, MagicMock])
@pytest.mark.parametrize("name", ["context", "thing"])
def test_an_odd_object_does_not_break_the_call(make_gate, odd, name):
    act = make_gate({"default": "run"}).tool("final", name="act")(lambda **given: None)
    assert act(**{name: odd()}).status == "done"
