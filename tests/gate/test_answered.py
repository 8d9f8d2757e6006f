"""The note that a caller has learned of a delayed action's result. Without it, the same call is a repeat for a day."""

import pytest

from stayhand import LedgerUnavailable
from stayhand.gate import keeper
from tests.gate.shop import Shop, policy

ASK = policy("approve")


@pytest.fixture
def real_time(monkeypatch):
    """Options for a gate on the real clock, whose keeper does nothing until it is closed."""
    monkeypatch.setattr(keeper, "TICK", 3600)
    return {"clock": None}


def carried_out(shop, person, orders):
    ids = [person.approve(shop.refund(order).id).id for order in orders]
    shop.gate.work()
    return ids


def test_a_gate_that_only_asks_for_outcomes_notes_them(make_gate, make_operator, real_time):
    maria = make_operator(**real_time)
    (done,) = carried_out(Shop(make_gate(ASK, **real_time)), maria, "a")
    with make_gate(ASK, **real_time) as asking:
        assert asking.outcome(done).status == "done"
    assert not maria.peek(done).record.delayed


def test_only_so_many_notes_wait_for_the_thread_that_renews_leases(make_gate, make_operator, real_time, monkeypatch):
    monkeypatch.setattr(keeper, "_MOST_OFFERED", 2)
    shop, maria = Shop(make_gate(ASK, **real_time)), make_operator(**real_time)
    ids = carried_out(shop, maria, "abc")
    assert {shop.gate.outcome(each).status for each in ids} == {"done"}
    assert [maria.peek(each).record.delayed for each in ids] == [True, True, False]
    shop.gate.close()
    assert [maria.peek(each).record.delayed for each in ids] == [False] * 3


def test_the_note_does_not_stand_in_for_a_result_that_the_ledger_missed(make_gate, maria, real_time):
    shop = Shop(make_gate(ASK))
    maria.approve(shop.refund("a").id)

    def fail_once(lock, work):
        del shop.gate.ledger.transact
        raise LedgerUnavailable("it is restarting")

    shop.after = lambda: setattr(shop.gate.ledger, "transact", fail_once)
    done = shop.refund("a")
    assert (done.status, maria.audit.verify().problems) == ("done", [])
    shop.gate.close()
    assert maria.peek(done.id).result == "refunded 10"
