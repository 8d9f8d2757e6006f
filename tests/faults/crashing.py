"""Killing a process just before or after one of its commits or effects. The source has no hooks for this."""

import os
import signal
from contextlib import contextmanager

import pytest

from stayhand.gate import keeper
from stayhand.ledger import holders
from stayhand.model.status import ACTIVE
from tests.faults.desk import Desk
from tests.faults.invariants import check_at_rest, check_safety, recover
from tests.faults.processes import Child, in_a_child

ITEM = "order-7"


class Tripwire:
    """Lists the points that the process passes, and kills it at the one numbered `fatal`."""

    def __init__(self, fatal):
        self.fatal, self.passed = fatal, []

    def reach(self, point):
        if len(self.passed) == self.fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        self.passed.append(point)

    @contextmanager
    def around_effect(self):
        self.reach("before an effect")
        yield
        self.reach("after an effect")

    def watch(self, driver):
        writing = driver.writing

        @contextmanager
        def watched(lock):
            with writing(lock) as session:
                yield session
                session.query("SELECT 1")  # so that the database has every statement but the commit
                self.reach("before a commit")
            self.reach("after a commit")

        driver.writing = watched


def move_to_another_host():
    """From now on nobody can look this process up by its pid, so only its leases tell of its death."""
    holders._place = lambda: "elsewhere"


def play(world, path, fatal, elsewhere=False, sabotage=None):
    """For a child process. Gives the points that it passed."""
    keeper.TICK = 3600  # upkeep then happens at `close`, so the points come in the same order every time
    if elsewhere:
        move_to_another_host()
    tripwire = Tripwire(fatal)
    with Desk(world, around_effect=tripwire.around_effect) as desk:
        if sabotage:
            sabotage(desk.gate.ledger.driver)
        tripwire.watch(desk.gate.ledger.driver)
        path.play(desk, ITEM, first_time=True)
    return tripwire.passed


def crash_everywhere(new_world, path, *, elsewhere=False, sabotage=None):
    """Count the points in a clean pass, then kill at each in turn, recover and check. Gives the points."""
    world = new_world()
    points = in_a_child(play, world, path, None, elsewhere, sabotage)
    _recover_and_check(world, path, path.endings[:1], elsewhere)
    for number, point in enumerate(points):
        world = new_world()
        with Child(play, world, path, number, elsewhere, sabotage) as child, pytest.raises(EOFError):
            child.result()
        assert child.exit_code == -signal.SIGKILL
        try:
            _recover_and_check(world, path, path.endings, elsewhere)
        except Exception as failure:
            failure.add_note(f"killed {point}, at point {number} of {len(points)}")
            raise
    return points


def _recover_and_check(world, path, endings, elsewhere):
    with Desk(world) as desk:
        check_safety(desk)
        in_hand = [card for card in desk.cards(status=ACTIVE) if card.record.holder]
        if elsewhere:
            # Its lease still holds, so nobody may touch it. Then workers alone must bring everything to rest.
            desk.gate.work()
            assert [desk.gate.outcome(card.id).status for card in in_hand] == [card.status for card in in_hand]
            recover(desk)
            check_at_rest(desk)
        else:
            assert not in_hand, "a dead pid went unnoticed"
        for _ in range(3):  # the agent comes back, at first while the outcome is still unknown
            path.play(desk, ITEM, first_time=False)
            recover(desk)
        check_at_rest(desk)
        ending = " ".join(entry.verb for entry in world.entries())
        assert ending in endings, f"the bank's books say: {ending}"
