"""Eight processes, let go at the same instant."""

import logging
from collections import Counter

import pytest

from stayhand import Operator
from stayhand.model.status import STANDING
from tests.faults.desk import Desk, World
from tests.faults.invariants import check_at_rest, events, recover
from tests.faults.processes import race
from tests.postgres_server import deadlocks

ROUNDS = 10


class Complaints(logging.Handler):
    """A worker logs a lock error rather than raising it."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self.heard = []

    def emit(self, record):
        self.heard.append(record.getMessage())


def race_desks(world, function):
    def run(number, together):
        logging.getLogger("stayhand").addHandler(complaints := Complaints())
        with Desk(world) as desk:
            desk.gate.work()
            together()
            result = function(desk, number, together)
        assert complaints.heard == []
        return result

    results = race(run)
    with Desk(world) as desk:
        recover(desk)
        check_at_rest(desk)
    if world.store.startswith("postgresql://"):
        assert deadlocks(world.store) == 0
    return results


def waiting_actions(world, tool):
    with Desk(world) as desk:
        return [call_in_a_run(desk, tool, f"order-{number}").id for number in range(ROUNDS)]


def call_in_a_run(desk, tool, item, **run):
    with desk.gate.run(**run):
        return desk.call(tool, item)


def statuses(world, ids):
    with Operator("maria", store=world.store, clock=world.now) as operator:
        return [operator.show(action_id).status for action_id in ids]


@pytest.mark.parametrize("tool", ["pay", "pay_after_hold"])
@pytest.mark.parametrize("per", ["tenant", "all"])
def test_a_cap_of_100_lets_exactly_ten_of_twenty_calls_of_10_through(store, bank, per, tool):
    world = World(store, bank, limits=[{"worth": 100, "per": per, "within": "24h"}])

    def spend(desk, number, together):
        tenant = f"tenant-{number}" if per == "all" else "acme"
        return [call_in_a_run(desk, tool, f"order-{n}", tenant=tenant).code for n in range(number, 20, 8)]

    codes = Counter(code for codes in race_desks(world, spend) for code in codes)
    assert (codes["limit"], codes["ledger_unavailable"], codes.total()) == (10, 0, 20)
    assert len(world.entries()) == 10


def test_limits_within_and_across_tenants_hold_together_while_shares_are_given_back(store, bank):
    world = World(store, bank, limits=[{"calls": 8, "per": "tenant"}, {"calls": 20, "per": "all"}])

    def churn(desk, number, together):
        for n in range(ROUNDS):
            tenant = f"tenant-{(number + n) % 3}"
            held = call_in_a_run(desk, "pay_after_hold", f"held-{number}-{n}", tenant=tenant)
            declined = call_in_a_run(desk, "decline", f"declined-{number}-{n}", tenant=tenant)
            assert "ledger_unavailable" not in (held.code, declined.code)
            desk.ask_person("cancel", held.id)
        together()
        tenants = [f"tenant-{(number + n) % 3}" for n in range(6)]
        return [
            t for n, t in enumerate(tenants) if call_in_a_run(desk, "pay", f"{number}-{n}", tenant=t).status == "done"
        ]

    paid = Counter(tenant for tenants in race_desks(world, churn) for tenant in tenants)
    assert paid.total() == len(world.entries()) == 20
    assert max(paid.values()) <= 8


def test_the_same_call_from_every_process_runs_once(store, bank):
    world = World(store, bank)

    def call(desk, number, together):
        outcomes = []
        for n in range(ROUNDS):
            together()
            outcomes.append(call_in_a_run(desk, "pay_unchecked", f"order-{n}"))
        return [outcome.id for outcome in outcomes]

    first, *others = race_desks(world, call)
    assert others == [first] * 7
    assert [entry.key for entry in world.entries()] == first


def test_every_worker_releasing_the_same_holds_runs_each_once(store, bank):
    world = World(store, bank)
    ids = waiting_actions(world, "pay_after_hold")

    def release(desk, number, together):
        if number == 0:
            world.skip(91)
        together()
        desk.gate.work()
        together()
        assert len(world.entries()) == ROUNDS

    race_desks(world, release)
    assert sorted(entry.key for entry in world.entries()) == sorted(ids)


def test_every_process_undoing_the_same_action_undoes_it_once(store, bank):
    world = World(store, bank)
    ids = waiting_actions(world, "book")

    def undo(desk, number, together):
        accepted = 0
        for action_id in ids:
            together()
            accepted += desk.ask_person("undo", action_id) is not None
            desk.gate.work()
        return accepted

    assert sum(race_desks(world, undo)) == ROUNDS
    assert statuses(world, ids) == ["undone"] * ROUNDS


@pytest.mark.parametrize(("rival", "ending"), [("approve", "done"), ("reject", "rejected"), ("cancel", "cancelled")])
def test_of_rival_answers_to_a_request_one_stands(store, bank, rival, ending):
    world = World(store, bank)
    ids = waiting_actions(world, "pay_if_approved")

    def answer(desk, number, together):
        verb, accepted = rival if number % 2 else "approve", []
        for action_id in ids:
            together()
            if desk.ask_person(verb, action_id):
                accepted.append((action_id, verb))
            desk.gate.work()
        return accepted

    accepted = Counter(pair for pairs in race_desks(world, answer) for pair in pairs)
    assert set(accepted.values()) == {1}
    # An approved action can still be rejected or cancelled until it is claimed. Then it must not run.
    assert statuses(world, ids) == [ending if accepted[action_id, rival] else "done" for action_id in ids]
    assert all(accepted[entry.key, "approve"] for entry in world.entries())


def test_an_approval_racing_its_expiry_either_runs_once_or_expires(store, bank):
    world = World(store, bank)
    world.policy["approvals"]["expire_after"] = "10s"
    ids = waiting_actions(world, "pay_if_approved")
    began = world.now()

    def answer(desk, number, together):
        accepted = []
        for action_id in ids:
            together()
            if number % 2:  # by these processes' clocks, its time has run out
                world._began = began + 20  # less than a lease, or a running attempt would look lost to them
                desk.gate.outcome(action_id)
            elif desk.ask_person("approve", action_id):
                accepted.append(action_id)
                desk.gate.work()
        return accepted

    accepted = [action_id for found in race_desks(world, answer) for action_id in found]
    assert len(accepted) == len(set(accepted))
    assert set(statuses(world, ids)) <= {"done", "expired"}
    assert {entry.key for entry in world.entries()} <= set(accepted)


def test_nothing_is_claimed_between_a_stop_and_its_resume(store, bank):
    world = World(store, bank)
    ids = waiting_actions(world, "pay_if_approved")

    def act(desk, number, together):
        for n, action_id in enumerate(ids):
            together()
            if number == 0:
                may_finish = {card.id for card in desk.person.stop("a drill")}
                may_finish |= {card.id for card in desk.cards(status=STANDING - {"running"})}
            elif number % 2:
                desk.ask_person("approve", action_id)
                desk.gate.work()
            else:
                assert call_in_a_run(desk, "pay", f"direct-{number}-{n}").code in (None, "stopped")
            together()
            if number == 0:
                assert {entry.key for entry in world.entries()} <= may_finish
                desk.person.resume(due="release")

    race_desks(world, act)
    assert statuses(world, ids) == ["done"] * ROUNDS
    with Desk(world) as desk:
        claims = [event.seq for event in events(desk, [card.id for card in desk.cards()]) if event.event == "running"]
        switched = desk.gate.ledger.read(
            lambda s: s.query("SELECT seq FROM {history} WHERE action_id IS NULL AND actor = 'maria' ORDER BY seq")
        )
    assert len(switched) == 2 * ROUNDS
    for (stopped,), (resumed,) in zip(switched[::2], switched[1::2], strict=True):
        assert not [claim for claim in claims if stopped < claim < resumed]
