"""What size costs: calls, console pages and commands on a large ledger, and calls with large inputs.

    python -m benchmarks.scale [PART ...] [--actions 1000000] [--store URL --empty-store URL] [--filled]

The parts are pages, commands, calls, waits, inputs and doors. The two ledgers take turns, call by call, so that each
sees the same machine. scale_load.py has the long load.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

from benchmarks import scale_inputs, scale_waits
from benchmarks.scale_ledger import desk, fill, worth_counted
from benchmarks.scale_timing import heading, in_turns, row
from stayhand import Operator
from stayhand.ledger import tokens, users
from stayhand.ledger.store import Ledger
from stayhand.model.instants import DAY

CALLS, WORTH = 300, 12.5


def calls(empty: str, large: str) -> None:
    """It ends by letting the large ledger's window empty, so a second run needs a new ledger."""
    heading("call", "empty, p50 ms", "large, p50 ms", "ratio (target 1.2)", "ratio of this process's CPU")

    def compare(what, status, word="", *, count=CALLS, new_run=False, room=None, **options):
        def contestant(store):
            most = {} if room is None else {"most_worth": int(worth_counted(store)) + room}
            gate, call = desk(store, **most, **options)
            stack.enter_context(gate)
            with gate.run(account="cus_1"):
                call("ask")  # opens its connections, and adds nothing to what has run

            def once():
                with gate.run(account="cus_1", id=None if new_run else run_id):
                    assert (outcome := call(word)).status == status, outcome

            return once

        run_id = f"run_{time.time_ns()}"
        with ExitStack() as stack:
            before, after = in_turns([contestant(empty), contestant(large)], count)
        row(what, before.median, after.median, after.median / before.median, after.cpu / before.cpu)

    compare("allowed", "done")
    compare("allowed, in a new run", "done", new_run=True)
    compare("allowed, with the worker running", "done", worker=True)
    compare("held", "held", "hold")
    compare("asks an approver", "awaiting_approval", "ask")
    compare("within the last of its limit", "done", room=int(WORTH * (CALLS + 2)))
    compare("over its limit", "refused", room=0)

    def later():
        return datetime.now(UTC) + timedelta(minutes=61)

    compare("the first after a full window has emptied", "done", count=1, room=15, clock=later)
    compare("those after it", "done", room=0, clock=later)


def pages(large: str) -> None:
    from fastapi.testclient import TestClient

    from stayhand.console import access, create_app
    from stayhand.oversight.people import API, SESSION

    def sign_in(session):
        users.save(session, users.User("bench", None, "admin", None))
        return [tokens.issue(session, purpose, "bench", session.now + DAY) for purpose in (SESSION, API)]

    ledger = Ledger(large)
    cookie, token = ledger.transact(None, sign_in)
    signed = {"cookies": {access.cookie_name(SESSION, None): cookie}, "headers": {"Authorization": f"Bearer {token}"}}
    client = TestClient(create_app(ledger), base_url="http://localhost", follow_redirects=False, **signed)
    (card,) = Operator("bench", store=ledger).actions(status="awaiting_approval", limit=1)
    heading("console page (target 100 ms)", "p50 ms", "this process's CPU ms")
    for what, path in {
        "the queue": "/",
        "a card": f"/actions/{card.id}",
        "a run": f"/run?id={card.run_id}&gate=bench&tenant=default",
        "stops": "/stops",
        "history": "/history",
        "history of what is done": "/history?status=done",
        "history of a status that none has": "/history?status=failed",
        "a search that finds a page": "/history?q=refund",
        "a search that finds nothing": "/history?q=zebra",
        "the API's list of what waits": "/api/v1/actions?status=awaiting_approval",
        "the API's timeline of a run": f"/api/v1/runs/timeline?run={card.run_id}",
    }.items():
        (taken,) = in_turns([lambda: client.get(path).raise_for_status()], 5, seconds=3)  # noqa: B023
        row(what, taken.median, taken.cpu)
    ledger.close()


def commands(empty: str, large: str) -> None:
    heading("command, as a whole process", "empty, p50 ms", "large, p50 ms", "empty, CPU ms", "large, CPU ms")

    def run(store, *words):
        began, command = time.perf_counter(), [sys.executable, "-m", "stayhand", *words, "--store", store]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            complaint = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, complaint
        return (time.perf_counter() - began) * 1000, (usage.ru_utime + usage.ru_stime) * 1000

    taken = {}
    for name in ["list", "stop", "resume"] * 3 + ["doctor"]:
        taken.setdefault(name, []).append([*zip(run(empty, name), run(large, name), strict=True)])
    for name, rounds in taken.items():
        row(name, *(statistics.median(found[kind][side] for found in rounds) for kind in (0, 1) for side in (0, 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["pages", "commands", "calls", "waits", "inputs", "doors"])
    parser.add_argument("--actions", type=int, default=1_000_000)
    parser.add_argument("--store", help="an empty ledger to fill, and keep")
    parser.add_argument("--empty-store", help="another of the same kind, to compare it with")
    parser.add_argument("--filled", action="store_true", help="--store was filled within the last hour")
    options = parser.parse_args()
    if bool(options.store) != bool(options.empty_store):
        parser.error("give both --store and --empty-store, or neither")
    with tempfile.TemporaryDirectory() as folder:
        empty, large = options.empty_store or f"{folder}/empty.db", options.store or f"{folder}/large.db"
        parts = {
            "pages": lambda: pages(large),
            "commands": lambda: commands(empty, large),
            "calls": lambda: calls(empty, large),
            "waits": lambda: scale_waits.measure(large),
            "doors": lambda: scale_inputs.doors(folder),
            "inputs": lambda: scale_inputs.measure(empty),
        }
        if unknown := set(options.parts) - set(parts):
            parser.error(f"there is no part {min(unknown)}; the parts are {', '.join(parts)}")
        if set(options.parts) - {"inputs", "doors"} and not options.filled:
            print(f"Building a ledger of {options.actions:,} actions...", file=sys.stderr)
            fill(large, options.actions)
        gate, call = desk(empty)
        with gate:
            call()  # so that it has a gate and a meter
        for name, part in parts.items():
            if name in options.parts:
                part()


if __name__ == "__main__":
    main()
