"""Whether memory, the WAL and the tables of passing things stay flat under a long load.

    python -m benchmarks.scale_load [--seconds 600] [--rate 100] [--store postgresql://...]

Each run makes ten calls: eight run, one is held for a second, and one is refused. The limit's window is 20 s. A reader
keeps a snapshot open for the fourth fifth of the time.
"""

import argparse
import os
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

from benchmarks.contestants.desk import describe
from benchmarks.scale_ledger import NOTE
from stayhand import Gate
from stayhand.ledger.store import Ledger

SAMPLES = 10
POLICY = {
    "currency": "GBP",
    "budget": {"per_run": 10**9},
    "tools": {
        "refund": {
            "limits": [{"worth": 10**12, "per": "tenant", "within": "20s"}],
            "tiers": [
                {"when": "args.number == 0", "route": "refuse"},
                {"when": "args.number == 1", "route": "hold", "hold": "1s"},
                {"route": "run"},
            ],
        }
    },
}


def resident_megabytes() -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) / 1024


def wal_megabytes(ledger: Ledger) -> float:
    if "://" in ledger.location:
        return ledger.read(lambda s: s.query("SELECT SUM(size)::bigint FROM pg_ls_waldir()"))[0][0] / 2**20
    return Path(f"{ledger.location}-wal").stat().st_size / 2**20


def load(store: str, seconds: float, rate: float) -> None:
    gate, reader = Gate("load", policy=POLICY, store=store), Ledger(store)

    @gate.tool("final", preview=describe)
    def refund(order: str, note: str, number: int) -> None:
        pass

    print("| seconds | calls | reader open | memory MB | WAL MB | charges | outbox | parked |\n" + "| --- " * 8 + "|")
    began, calls = time.monotonic(), 0
    with gate:
        for sample in range(1, SAMPLES + 1):
            with ExitStack() as stack:
                if reading := sample in (7, 8):
                    stack.enter_context(reader.driver.reading(snapshot=True)).query("SELECT COUNT(*) FROM {gates}")
                while (elapsed := time.monotonic() - began) < seconds * sample / SAMPLES:
                    with gate.run(account="cus_1"):
                        for number in range(10):
                            refund(uuid.uuid4().hex, NOTE, number)
                    calls += 10
                    time.sleep(max(calls / rate - elapsed, 0))
            counts = "SELECT (SELECT COUNT(*) FROM {charges}), (SELECT COUNT(*) FROM {outbox})"
            ((charges, outbox),) = reader.read(lambda session: session.query(counts))  # noqa: B023
            print(
                f"| {elapsed:.0f} | {calls:,} | {'yes' if reading else 'no'} | {resident_megabytes():.0f} | "
                f"{wal_megabytes(reader):.0f} | {charges:,} | {outbox:,} | {len(gate._core.parked):,} |",
                flush=True,
            )
    reader.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--rate", type=float, default=100, help="calls a second")
    parser.add_argument("--store", help="an empty ledger")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        load(options.store or f"{folder}/load.db", options.seconds, options.rate)


if __name__ == "__main__":
    main()
