"""How long a command that goes through a whole large ledger takes, and how long it keeps a caller waiting."""

import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.contestant import expect, stopwatch
from benchmarks.contestants.desk import policy
from benchmarks.scale_ledger import desk
from benchmarks.scale_timing import heading, row
from stayhand import Gate


def measure(store):
    """It leaves the ledger under another policy."""
    gate, call = desk(store)
    with gate:
        with gate.run(id=(run := f"run_{time.time_ns()}"), account="leaving"):
            expect(call("").code, "out_of_scope")  # a record that is not open, for `erase`
        stayhand = [sys.executable, "-m", "stayhand"]
        commands = {
            "a new limit is counted": [sys.executable, "-m", __spec__.name],
            "`erase` of an account with one action": [*stayhand, "erase", "leaving", "--yes"],
            "`audit reconstruct`": [*stayhand, "audit", "reconstruct", run],
            "`report`": [*stayhand, "report"],
            "`doctor`": [*stayhand, "doctor"],
        }
        heading("while", "it takes, s", "longest wait of a call, ms", "calls refused")
        for what, command in commands.items():
            with gate.run(account="cus_1"):
                row(what, *_beside(command, store, call))


def _beside(command, store, call):
    began, waits, refused = time.perf_counter(), [], 0
    environment = os.environ | {"STAYHAND_STORE": store}
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[1], env=environment, stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            seconds, outcome = stopwatch(call)
            waits.append(seconds)
            refused += outcome.status != "done"
            time.sleep(0.01)
    expect(process.returncode, 0)
    return time.perf_counter() - began, max(waits) * 1000, str(refused)


def _load_a_new_limit():
    rules = policy()
    rules["limits"] = [{"calls": 10**9, "per": "tenant", "within": f"{10**6 + os.getpid()}s"}]
    rules["tools"] = {}
    with Gate("bench", policy=rules, worker=False) as gate:
        gate.work(until=lambda: True)


if __name__ == "__main__":
    _load_a_new_limit()
