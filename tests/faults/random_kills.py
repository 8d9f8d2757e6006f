"""Killing busy processes at random instants. The seed fixes the work and the delays, but not the scheduler."""

import random
import signal
import time
from collections import Counter
from contextlib import ExitStack
from itertools import count

from tests.faults.crashing import move_to_another_host
from tests.faults.desk import Desk, World
from tests.faults.invariants import check_at_rest, check_safety, events, recover
from tests.faults.paths import PATHS
from tests.faults.processes import FORK, PATIENCE, Child

PROCESSES = 3
LONGEST_LIFE = 0.15


def kill_at_random(store, bank, seed, kills):
    """One round: each killed process is replaced by one that takes up its job. Gives what was counted."""
    world = World(store, bank, frozen=False, hold="30ms", undo_for="150ms")
    dice, jobs = random.Random(seed), FORK.RawArray("i", PROCESSES)

    def job(slot, number):
        return random.Random(f"{seed} {slot} {number}").choice(list(PATHS.values())), f"order-{slot}-{number}"

    def work(slot, started, elsewhere):
        if elsewhere:
            move_to_another_host()
        with Desk(world, worker=True) as desk:
            desk.gate.start()
            started.send(True)
            resumed = jobs[slot]
            for jobs[slot] in count(resumed):
                path, item = job(slot, jobs[slot])
                path.play(desk, item, first_time=jobs[slot] != resumed)

    with ExitStack() as stack:

        def start(slot, elsewhere=False):
            starting, started = FORK.Pipe(duplex=False)
            child = stack.enter_context(Child(work, slot, started, elsewhere))
            started.close()
            assert starting.poll(PATIENCE)
            return child

        children = [start(slot) for slot in range(PROCESSES)]
        # The last kills leave nobody alive. Only those are of other hosts, whose leases would hold up the rest.
        victims = [dice.randrange(PROCESSES) for _ in range(kills - 2 * PROCESSES)] + [*range(PROCESSES)] * 2
        for left, slot in zip(reversed(range(kills)), victims, strict=True):
            time.sleep(dice.uniform(0, LONGEST_LIFE))
            children[slot].kill()
            _was_killed(children[slot])
            if left >= PROCESSES:
                children[slot] = start(slot, elsewhere=left < 2 * PROCESSES)

    with Desk(world) as desk:
        check_safety(desk)
        recover(desk)
        for slot in range(PROCESSES):
            path, item = job(slot, jobs[slot])
            path.play(desk, item, first_time=False)
        recover(desk)
        check_at_rest(desk)
        ids = [card.id for card in desk.cards()]
        cut_off = sum(event.event == "lost" for event in events(desk, ids))
    made = Counter(entry.verb for entry in world.entries())
    return Counter(kills=kills, actions=len(ids), effects=made.total(), cut_off=cut_off) + made


def _was_killed(child):
    """Rather than having ended by itself, with an error."""
    try:
        child.result()
    except EOFError:
        assert child.exit_code == -signal.SIGKILL
