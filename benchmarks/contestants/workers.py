"""A `stayhand worker` in another process: how soon it acts, and what it costs when there is nothing to do."""

import os
import random
import subprocess
import sys
import time

import psutil

from benchmarks.contestant import Contestant, expect
from benchmarks.contestants.desk import actions, guard, open_desk, policy
from stayhand import Gate, Operator

_TIERS = {"asking": {"route": "approve"}, "holding": {"route": "hold", "hold": "0.3s"}}


def refund(order: str, note: str) -> None:
    os.write(1, f"\nstarted {order} {time.time()}\n".encode())  # in one piece: the worker logs to the same pipe


def _gate(name):
    gate = Gate("benchmark", policy=policy(**_TIERS[name]))
    guard(gate, refund)
    return gate


asking, holding = _gate("asking"), _gate("holding")


class _Worker:
    def __init__(self, store, name):
        self.gate, self.tool = open_desk(store, refund, worker=False, **_TIERS[name])
        command = [sys.executable, "-m", "stayhand", "worker", f"{__name__}:{name}"]
        self.process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def start_of(self, key, outcome):
        """When the effect started, by the worker's own account."""
        said = []
        for line in self.process.stdout:
            if line.startswith(f"started {key}"):
                expect(outcome.wait(60).status, "done")
                return float(line.split()[-1])
            said.append(line)
        raise RuntimeError(f"the worker ended: {''.join(said)}")


def click_to_effect(store):
    worker = _Worker(store, "asking")
    approver = Operator("approver", store=store)

    def call(key, text):
        outcome = worker.tool(key, text)
        time.sleep(random.uniform(0.1, 0.2))  # anywhere in the worker's cycle
        clicked = time.time()
        approver.approve(outcome.id, digest=outcome.digest)
        return worker.start_of(key, outcome) - clicked

    return Contestant(call, recorded=actions(), has_effect=False)


def hold_lateness(store):
    worker = _Worker(store, "holding")

    def call(key, text):
        outcome = worker.tool(key, text)
        late = worker.start_of(key, outcome) - outcome.release_at.timestamp()
        expect(late >= 0, True)
        return late

    return Contestant(call, recorded=actions(), has_effect=False)


def idle(store, seconds):
    """The share of one core that the worker uses, once it has shown that it works."""
    worker = _Worker(store, "holding")
    worker.start_of("first", worker.tool("first", ""))
    waits = iter([1])  # the warm-up need only let it settle

    def call(key, text):
        wait, before = next(waits, seconds), sum(worker.process.cpu_times()[:2])
        time.sleep(wait)
        return (sum(worker.process.cpu_times()[:2]) - before) / wait

    return Contestant(call, has_effect=False)
