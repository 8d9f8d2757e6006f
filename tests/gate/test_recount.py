"""A new limit counts what came before it exactly, whatever happens between the recount's transactions."""

import itertools
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from stayhand import NotDone
from stayhand.gate import recount
from stayhand.ledger import history
from tests.faults.processes import Child
from tests.gate.desk import LENIENT, Desk, fate, rules
from tests.gate.shop import Turnstile
from tests.waiting import eventually

MOST = 40
TIERS = [{"when": "args.note == 'hold'", "route": "hold"}, {"route": "run"}]
UNLIMITED = rules("refund", tiers=TIERS)
_orders = (f"o{number}" for number in itertools.count())


def limited(*more, **limit):
    return rules("refund", tiers=TIERS, limits=[{"calls": MOST, "per": "tenant", **limit}, *more])


@pytest.fixture(params=[{}, {"within": "1h"}], ids=["for ever", "in a window"])
def policy(request):
    return limited(**request.param)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(recount, "BATCH", 3)


@pytest.fixture
def between_batches(monkeypatch):
    """Each thing given is done in one pause of the recount. What has not been done stays in the list."""

    def arrange(*things):
        left, busy = list(things), []

        def pause(seconds):
            if left and not busy:
                busy.append(True)
                left.pop(0)()
                busy.clear()

        monkeypatch.setattr(recount, "time", SimpleNamespace(sleep=pause))
        return left

    return arrange


def refund(desk, count=1, note=""):
    outcomes = [desk.refund(next(_orders), note=note) for _ in range(count)]
    assert {outcome.status for outcome in outcomes} == {"held" if note else "done"}
    return outcomes


def counted(desk):
    """Found as a caller would find it: by using up what is left."""
    room = sum(1 for _ in itertools.takewhile(lambda order: fate(desk.refund(order)) == "done", _orders))
    assert fate(desk.refund(next(_orders))) == "limit"
    return MOST - room


def test_it_counts_what_ran_and_what_waits_but_not_what_never_ran(make_gate, maria, policy):
    old = Desk(make_gate, UNLIMITED)
    refund(old, 7)
    before, after, _ = refund(old, 3, "hold")
    refund(Desk(make_gate, UNLIMITED, name="another"))
    maria.cancel(before.id)
    new = Desk(make_gate, policy)
    new.gate.work()
    maria.cancel(after.id)
    assert counted(new) == 7 + 1
    assert maria.audit.verify().problems == []


def test_what_it_counted_leaves_the_window_in_its_own_time(make_gate, clock):
    old = Desk(make_gate, UNLIMITED)
    for count in (4, 5, 6):
        refund(old, count)
        clock.advance(minutes=25)
    new = Desk(make_gate, limited(within="1h"))
    new.gate.work()
    clock.advance(minutes=15)
    assert counted(new) == 6


def test_others_call_cancel_release_and_stop_meanwhile(make_gate, maria, clock, between_batches, policy):
    old = Desk(make_gate, UNLIMITED)
    refund(old, 6)
    held = refund(old, 8, "hold")

    def release():
        clock.advance(minutes=2)
        old.gate.work()

    left = between_batches(
        lambda: (maria.stop(), maria.resume(), refund(old, 2)),
        lambda: maria.cancel(held[0].id),  # before the recount has read it
        lambda: [maria.cancel(held[number].id) for number in (1, 5)],  # after it was counted, and after it was read
        release,
        lambda: refund(old, 4, "hold"),
        lambda: refund(old, 3),
    )
    assert counted(Desk(make_gate, policy)) == 6 + 2 + 8 - 3 + 4 + 3
    assert (left, len(old.did)) == ([], 6 + 2 + 5 + 3)


def test_it_ends_though_others_write_more_in_each_pause_than_a_batch_holds(make_gate, between_batches):
    old = Desk(make_gate, UNLIMITED)
    refund(old, 4)
    left = between_batches(*[lambda: refund(old, 2)] * 200)
    new = Desk(make_gate, limited(calls=1000))
    new.gate.work()
    assert left
    last = Desk(make_gate, limited(calls=len(old.did) + 1))
    assert [fate(last.refund(order)) for order in "ab"] == ["done", "limit"]


@pytest.mark.parametrize("batches", [1, 3, 4])
def test_a_recount_that_is_killed_is_finished_by_the_next(make_gate, between_batches, policy, batches):
    old = Desk(make_gate, UNLIMITED)
    refund(old, 6)
    refund(old, 5, "hold")

    def die_part_way():
        between_batches(*[bool] * (batches - 1), lambda: os.kill(os.getpid(), signal.SIGKILL))
        Desk(make_gate, policy).gate.work()

    with Child(die_part_way) as child, pytest.raises(EOFError):
        child.result()
    refund(old, 2)
    assert counted(Desk(make_gate, policy)) == 13


def test_several_recount_at_once_beside_a_caller(make_gate, policy):
    old = Desk(make_gate, UNLIMITED)
    refund(old, 15)
    refund(old, 5, "hold")
    desks = [Desk(make_gate, policy) for _ in range(3)]
    with ThreadPoolExecutor(4) as pool:
        for job in [pool.submit(refund, old, 10), *(pool.submit(refund, desk) for desk in desks)]:
            job.result()
    assert counted(desks[0]) == 33


def test_a_recount_that_is_overtaken_adds_nothing(make_gate, between_batches, policy):
    refund(Desk(make_gate, UNLIMITED), 10)
    left = between_batches(lambda: refund(Desk(make_gate, policy), 2))
    assert (counted(Desk(make_gate, policy)), left) == (12, [])


def test_a_limit_that_is_dropped_and_brought_back_counts_each_action_once(make_gate, maria, policy):
    first = Desk(make_gate, UNLIMITED).refund("first", note="hold")
    for _ in range(2):
        refund(Desk(make_gate, UNLIMITED), 4)
        refund(Desk(make_gate, policy), 3)
    Desk(make_gate, UNLIMITED).gate.work()
    new = Desk(make_gate, policy)
    assert counted(new) == 15
    events = new.gate.ledger.read(lambda session: history.of_actions(session, [first.id]))
    assert [event.event for event in events] == ["held", "recounted"]


def test_an_action_that_is_being_undone_is_not_counted_again(make_gate, maria):
    def desk(*limits):
        return Desk(make_gate, rules("act", route="run", limits=list(limits))).tool("undoable")

    limit = {"calls": 4, "per": "tenant"}
    done = desk()(targets=["a"])
    desk(limit)(targets=["b"])
    desk()(targets=["c"])
    assert maria.undo(done.id).status == "undoing"
    act = desk(limit)
    assert [fate(act(targets=[name])) for name in "de"] == ["done", "limit"]


def test_a_limit_that_another_policy_drops_meanwhile_is_counted_too(make_gate, between_batches):
    refund(Desk(make_gate, limited()), 5)
    left = between_batches(lambda: refund(Desk(make_gate, UNLIMITED), 4))
    new = Desk(make_gate, limited({"calls": 1000, "per": "all"}))
    assert (counted(new), left) == (9, [])


def test_a_new_tenant_budget_counts_what_ran_unattended(make_gate):
    refund(Desk(make_gate, UNLIMITED), 4)  # each has a radius of 10.2
    new = Desk(make_gate, UNLIMITED | {"budget": {"per_run": 1000, "per_tenant": 60}})
    assert [new.refund(order).status for order in "ab"] == ["done", "awaiting_approval"]


@pytest.mark.parametrize("happened", [True, False])
def test_a_late_result_that_overturns_an_older_verdict_corrects_the_new_count(make_gate, maria, policy, happened):
    old, turnstile = make_gate(LENIENT), Turnstile()

    @old.tool("final", timeout=0.01)
    def refund():
        turnstile()
        if not happened:
            raise NotDone("declined")

    outcome = refund()
    turnstile.reached()
    maria.resolve(outcome.id, happened=not happened)
    new = Desk(make_gate, policy)
    new.gate.work()
    turnstile.open()
    eventually(lambda: old.outcome(outcome.id).status == ("done" if happened else "failed"))
    assert counted(new) == happened
