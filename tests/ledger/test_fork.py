"""A gate that is in use when its process forks, as under a pre-forking web server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.faults.bank import open_bank
from tests.faults.desk import Desk, World
from tests.faults.invariants import check_at_rest
from tests.faults.processes import in_a_child, race
from tests.waiting import eventually


@pytest.fixture
def world(store):
    with open_bank() as bank:
        yield World(store, bank, frozen=False, hold="30ms")


def test_children_and_their_parent_all_go_on_using_one_gate(world):
    with Desk(world, worker=True) as desk:

        def use(number, together):
            together()
            statuses = [desk.call("pay", f"order-{number}-{n}").status for n in range(3)]
            desk.gate.close()
            return statuses

        assert desk.call("pay", "before").status == "done"
        assert race(use) == [["done"] * 3] * 8
        assert desk.call("pay_after_hold", "after").wait(60).status == "done"
        assert len(world.entries()) == 26
        check_at_rest(desk)


def test_a_child_starts_a_worker_of_its_own(world):
    with Desk(world, worker=True) as desk:
        desk.call("pay", "before")

        def in_the_child():
            desk.call("pay", "in the child")
            return {thread.name for thread in threading.enumerate()}

        assert in_a_child(in_the_child) >= {"stayhand worker", "stayhand keeper"}


def test_forking_while_other_threads_are_in_transactions_harms_neither_side(world):
    enough = threading.Event()

    def load(thread):
        for number in count():
            assert desk.call("pay", f"parent-{thread}-{number}").status == "done"
            if enough.is_set():
                return

    with Desk(world) as desk, ThreadPoolExecutor(2) as pool:
        loads = [pool.submit(load, thread) for thread in range(2)]
        try:
            eventually(lambda: len(world.entries()) > 4)
            for number in range(15):
                assert in_a_child(lambda item: desk.call("pay", item).status, f"child-{number}") == "done"
        finally:
            enough.set()
        for finished in loads:
            finished.result()
        check_at_rest(desk)
        assert desk.gate.ledger.driver.health() == desk.gate.ledger.driver.damage() == []
