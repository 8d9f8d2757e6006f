"""How long `stayhand report` takes over a large ledger, and in how much memory.

    python -m benchmarks.report [--actions 1000000] [--approve-everything | --rollout] [--store postgresql://...]

The demo's generated month goes through a real gate. Its rows are then copied until there are enough, each copy with
a tenant and timings of its own. The command is timed as a person runs it, from the start of the process.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.copying import copy_rows
from stayhand import Effect, Gate
from stayhand.demo.month import compare
from stayhand.ledger import chain
from stayhand.ledger.store import Ledger

MOST_SECONDS, MOST_MEGABYTES = 5, 300
COPY = "CAST(n + 100000 AS TEXT)"
CHANGED = {
    "actions": {
        "id": f"id || {COPY}",
        "run_id": f"run_id || {COPY}",
        "tenant": f"tenant || {COPY}",
        "ran_at": "ran_at + n * 1000",
        "settled_at": "settled_at + n * 2000",
    },
    "history": {"seq": "seq * {copies} + n", "action_id": f"action_id || {COPY}", "at": "at + n * 1000"},
    "manual": {"id": f"id || {COPY}", "tenant": f"tenant || {COPY}"},
    "policies": {},
}


def multiply(month: Path, store: str, actions: int) -> None:
    small, large = Ledger(month), Ledger(store)
    chain.seal_all(small)  # the hashes make the rows as wide as they are in use
    if large.read(lambda s: s.query("SELECT 1 FROM {actions} LIMIT 1")):
        sys.exit("the store must be empty: this fills it with copies that no audit would pass")
    copies = math.ceil(actions / small.read(lambda s: s.query("SELECT COUNT(*) FROM {actions}"))[0][0])
    for table, changed in CHANGED.items():
        with small.driver.reading() as session:
            columns = [row[1] for row in session.query(f"PRAGMA table_info({{{table}}})")]
            rows = session.query(f"SELECT * FROM {{{table}}} ORDER BY 1")
        values = ", ".join(changed.get(column, column) for column in columns).format(copies=copies)
        numbers = ", ".join(f"({n})" for n in range(copies if changed else 1))
        insert = f"INSERT INTO {{{table}}} SELECT {values} FROM originals, copies ORDER BY 1"
        copy_rows(large, table, rows, 200, f"WITH copies (n) AS (VALUES {numbers}) {insert}")
    if "://" in store:
        large.transact(None, lambda session: session.write("ANALYZE"))
    large.close()


def timed(store: str) -> tuple[float, float, float, dict]:
    """Seconds, seconds of CPU, peak megabytes, and the report."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "stayhand", "report", "--json", "--store", store]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    seconds, peak = time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return seconds, usage.ru_utime + usage.ru_stime, peak, json.loads(printed)


def rolled_out(path: Path) -> Path:
    """A tool at 5% and then at 50%, with an account for each call. People do all that is held out."""
    for stage, accounts in ((5, range(500)), (50, range(500, 5000))):
        rules = {"route": "run", "rollout": {"stage": stage}}
        with Gate("desk", policy={"tools": {"cancel": rules}}, store=str(path)) as gate:

            @gate.tool("undoable", preview=lambda plan: Effect(targets=[plan]), undo=lambda action: None)
            def cancel(plan: str) -> None: ...

            for n in accounts:
                with gate.run(account=f"cus_{n}"):
                    if cancel(f"sub_{n}").code == "holdout":
                        gate.record_manual("cancel", {"plan": f"sub_{n}"}, account=f"cus_{n}", took=100 + n % 60)
    return path


def fill(folder: str, store: str, actions: int, policy: str | None) -> None:
    month = compare(Path(folder), lambda done: None)[policy][0] if policy else rolled_out(Path(folder, "rollout.db"))
    multiply(month, store, actions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--actions", type=int, default=1_000_000)
    parser.add_argument("--approve-everything", action="store_true", help="every action has an approval, not 9%%")
    parser.add_argument("--rollout", action="store_true", help="a staged rollout, with manual records for its holdout")
    parser.add_argument("--store", help="an empty ledger to fill, and keep")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = options.store or f"{folder}/large.db"
        print("Building the ledger...", file=sys.stderr)
        # In a process of its own: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            policy = "Approve everything" if options.approve_everything else "Tiers"
            pool.submit(fill, folder, store, options.actions, None if options.rollout else policy).result()
        os.sync()  # or the first runs share the machine with writing all that out
        runs = [timed(store) for _ in range(7)]
    seconds, cpu, peak = (statistics.median(run[index] for run in runs) for index in range(3))
    report = runs[0][3]
    tables = {table["name"]: table["rows"] for section in report["sections"] for table in section["tables"]}
    answers = sum(row["answers"] for row in tables.get("approvals", ()))
    manual = sum(row["count"] for row in tables["origins"] if row["origin"] != "agent")
    print(f"{report['actions']:,} actions, {answers:,} answers by approvers, {manual:,} manual records")
    print(f"{seconds:.2f} s ({cpu:.2f} s of CPU), {peak:.0f} MB at most: the median of {len(runs)}")
    print("In order:", ", ".join(f"{run[0]:.2f} s" for run in runs))
    sys.exit(seconds >= MOST_SECONDS or peak >= MOST_MEGABYTES)


if __name__ == "__main__":
    main()
