"""Threads that share a commit must each get what they would have got alone."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stayhand.ledger import history
from stayhand.ledger.store import Ledger, Rollback
from tests.waiting import eventually


@pytest.fixture
def ledger(store):
    opened = Ledger(store)
    yield opened
    opened.close()


def queued_together(ledger, works):
    """Their futures, after all have waited behind one slow transaction."""
    entered, go_on = threading.Event(), threading.Event()
    with ThreadPoolExecutor(len(works) + 1) as pool:
        pool.submit(ledger.transact, "tenant", lambda session: (entered.set(), go_on.wait(60)))
        assert entered.wait(60)
        futures = [pool.submit(ledger.transact, "tenant", work) for work in works]
        (queue,) = ledger._shared._queues.values()
        eventually(lambda: len(queue) == len(works))
        go_on.set()
    return futures


def noting(name, then=None):
    def work(session):
        history.note(session, name, {})
        if then:
            raise then
        return name, session

    return work


def noted(ledger):
    return sorted(event.event for event in ledger.read(lambda session: history.between(session, 0, 1000)))


def test_they_share_one_transaction_and_keep_their_own_results(ledger):
    results = [future.result() for future in queued_together(ledger, [noting(name) for name in "abc"])]
    assert [name for name, _ in results] == noted(ledger) == ["a", "b", "c"]
    assert len({id(session) for _, session in results}) == 1


def test_one_that_fails_or_rolls_back_keeps_nothing_and_harms_no_other(ledger):
    works = [noting("a"), noting("b", KeyError("b")), noting("c", Rollback("kept out")), noting("d")]
    a, b, c, d = queued_together(ledger, works)
    assert (a.result()[0], type(b.exception()), c.result(), d.result()[0]) == ("a", KeyError, "kept out", "d")
    assert noted(ledger) == ["a", "d"]
