"""Times an allowed call beside the floor: the least that SQLite can do for one, with both commits synced.

The call has a preview, five tiers, two limits, a 500-byte argument and a tool that does nothing.
The contestants take turns in shuffled rounds, so that each sees the same machine.
"""

import asyncio
import random
import sqlite3
import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path

from stayhand import Effect, Gate, Money

ROUNDS, CALLS = 9, 400
NOTE = "n" * 500
POLICY = {
    "currency": "GBP",
    "budget": {"per_run": 10**9},
    "tools": {
        "refund*": {
            "limits": [{"calls": 10**9, "per": "run"}, {"worth": 10**12, "per": "tenant", "within": "1h"}],
            "tiers": [
                {"when": "facts.legal_hold", "route": "refuse"},
                {"when": "facts.disputed", "route": "refuse"},
                {"when": 'facts.term == "annual" || effect.worth > 1000', "route": "approve"},
                {"when": 'run.surface == "end_user_chat"', "route": "confirm"},
                {"route": "run"},
            ],
        }
    },
}


def timed(call):
    def one_round():
        times = []
        for _ in range(CALLS):
            name, start = uuid.uuid4().hex, time.perf_counter()
            call(name)
            times.append(time.perf_counter() - start)
        return times

    return one_round


def floor(folder):
    """One stop check, one repeat check, three counters, the intent and its history row; then the result."""
    database = sqlite3.connect(folder / "floor.db", isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE stops (scope TEXT PRIMARY KEY);"
        "CREATE TABLE intents (id TEXT PRIMARY KEY, status TEXT, note TEXT); CREATE TABLE log (id TEXT, note TEXT);"
        "CREATE TABLE totals (name TEXT PRIMARY KEY, total INTEGER);"
    )
    count = "INSERT INTO totals VALUES (?, 1) ON CONFLICT DO UPDATE SET total = total + 1 RETURNING total"

    def call(name):
        database.execute("BEGIN IMMEDIATE")
        database.execute("SELECT 1 FROM stops WHERE scope = ''").fetchall()
        database.execute("SELECT status FROM intents WHERE id = ?", (name,)).fetchall()
        for total in ("calls", "worth", "budget"):
            database.execute(count, (total,)).fetchall()
        database.execute("INSERT INTO intents VALUES (?, 'running', ?)", (name, NOTE))
        database.execute("INSERT INTO log VALUES (?, ?)", (name, NOTE))
        database.execute("COMMIT")
        database.execute("UPDATE intents SET status = 'done' WHERE id = ?", (name,))

    return timed(call)


def describe(order_id):
    facts = {"legal_hold": False, "disputed": False, "term": "monthly"}
    return Effect(summary="Refund", targets=[order_id], account="cus_1", amount=Money("12.50", "GBP"), facts=facts)


def guarded(store):
    gate = Gate("bench", policy=POLICY, store=store)

    @gate.tool("final", preview=describe)
    def refund(order_id: str, note: str) -> None:
        pass

    @gate.tool("final", preview=describe)
    async def refund_async(order_id: str, note: str) -> None:
        pass

    @gate.tool("read")
    def look_up(order_id: str) -> None:
        pass

    async def async_round():
        times = []
        for _ in range(CALLS):
            name, start = uuid.uuid4().hex, time.perf_counter()
            (await refund_async(name, NOTE)).unwrap()
            times.append(time.perf_counter() - start)
        return times

    return gate, {
        "allowed call": timed(lambda name: refund(name, NOTE).unwrap()),
        "allowed call, async": lambda: asyncio.run(async_round()),
        "ungated read": timed(look_up),
    }


def main():
    with tempfile.TemporaryDirectory(dir=".") as name:  # the system's temporary folder may be in memory
        folder = Path(name)
        gate, contestants = guarded(sys.argv[1] if sys.argv[1:] else folder / "ledger.db")
        contestants = {"floor (SQLite)": floor(folder), **contestants}
        rounds = {name: [] for name in contestants}
        with gate, gate.run(account="cus_1"):
            for number in range(ROUNDS + 1):
                for name in random.sample(list(contestants), len(contestants)):
                    times = contestants[name]()
                    rounds[name] += [times] if number else []  # the first round warms up
    print("| what | p50 ms | range of round p50s | p99 ms |\n| --- | --- | --- | --- |")
    for name, measured in rounds.items():
        medians = [statistics.median(times) * 1000 for times in measured]
        p99 = statistics.quantiles([t for times in measured for t in times], n=100)[98] * 1000
        print(f"| {name} | {statistics.median(medians):.3f} | {min(medians):.3f} to {max(medians):.3f} | {p99:.2f} |")


if __name__ == "__main__":
    main()
