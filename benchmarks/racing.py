"""Contestants take turns in shuffled rounds, so that each meets the same machine."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import uuid
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.contestant import is_postgres
from tests.postgres_server import PostgresServer

ROOT = Path(__file__).parents[1]
RIVALS_PYTHON = ROOT / ".tools/bench/bin/python"
SQLITE, POSTGRES = "SQLite", "PostgreSQL"

_SERVE = "import json, sys; from benchmarks.contestant import serve; serve(*json.loads(sys.argv[1]))"
_QUIET_AND_LOCAL = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_TELEMETRY_MODE": "off",
    "FASTMCP_LOG_LEVEL": "ERROR",
}


class Lane(NamedTuple):
    manner: str  # alone, async, threads or tasks
    size: int = 500
    feature: str | None = None


SMALL, LARGE = Lane("alone"), Lane("alone", 1_000_000)
ASYNC, THREADS, TASKS = Lane("async"), Lane("threads"), Lane("tasks")


class Entry(NamedTuple):
    factory: str  # MODULE:FUNCTION, in `contestants`
    options: dict | None = None
    lanes: tuple[Lane, ...] = (SMALL,)

    @property
    def python(self):
        return RIVALS_PYTHON if self.factory.startswith("rivals:") else sys.executable


@dataclass
class Result:
    rounds: list[list[float]] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)

    @property
    def medians(self):
        return [median(samples) for samples in self.rounds]

    @property
    def samples(self):
        return sorted(sample for samples in self.rounds for sample in samples)

    @property
    def p50(self):
        return median(self.medians)

    @property
    def p99(self):
        samples = self.samples
        return samples[len(samples) * 99 // 100]

    @property
    def rate(self):
        return median(self.rates)


def first_value(store, sql):
    if is_postgres(store):
        import psycopg

        connection = psycopg.connect(store, autocommit=True)
    else:
        connection = sqlite3.connect(store)
    with closing(connection):
        return connection.execute(sql).fetchone()[0]


class Entrant:
    """A contestant's process. It is suspended between its turns, so its background work slows only itself."""

    def __init__(self, entry, folder, store, wrapper):
        self.entry, self.store, self.calls, self._recorded = entry, store, 0, None
        # Settings of the user's own could send a notification, or stop every call.
        unwanted = ("STAYHAND_", "DBOS", "AIRLOCK_", "AGENTBARRIER_", "CLAUDE_", "PYTHONDONTWRITEBYTECODE")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
        self._process = subprocess.Popen(
            [*wrapper, entry.python, "-c", _SERVE, json.dumps([entry.factory, store, entry.options or {}])],
            cwd=folder,
            env=environment | _QUIET_AND_LOCAL | {"PYTHONPATH": str(ROOT), "STAYHAND_STORE": store},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            process_group=0,
        )

    def turn(self, lane, seconds):
        """The measurement of each call, and the calls made in a second."""
        if self.calls:
            os.killpg(self._process.pid, signal.SIGCONT)
        print(json.dumps([*lane, seconds]), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"{self.entry} failed in {lane}; its error is above")
        os.killpg(self._process.pid, signal.SIGSTOP)
        samples, took, self._recorded = json.loads(answer)
        self.calls += len(samples)
        return samples, len(samples) / took

    def verify(self):
        """Killed first, so that nothing which it held only in memory counts."""
        self.close()
        if self._recorded and (found := first_value(self.store, self._recorded)) != self.calls:
            raise RuntimeError(f"{self.entry} made {self.calls} calls, but its store holds {found}")

    def close(self):
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()


class Track:
    """Where races are run: a folder, and a PostgreSQL once one is wanted."""

    def __init__(self, folder, *, stores=(SQLITE, POSTGRES), rivals=True, quick=False):
        self.folder, self.stores, self.rivals, self.quick = Path(folder).absolute(), stores, rivals, quick
        self._server = None

    def enter(self, entry, kind, wrapper=()):
        folder = self.folder / uuid.uuid4().hex[:8]
        folder.mkdir()
        return Entrant(entry, folder, str(folder / "store.db") if kind == SQLITE else self.new_database(), wrapper)

    def race(self, entries, kind=SQLITE, *, rounds=7, seconds=0.3, warm=lambda lane: True):
        """Gives `results[name][lane]`. `warm` says which lanes need a warm-up."""
        if self.quick:
            rounds, seconds = min(rounds, 2), seconds / 4
        entries = {name: entry for name, entry in entries.items() if self.rivals or entry.python != RIVALS_PYTHON}
        results = {name: {lane: Result() for lane in entry.lanes} for name, entry in entries.items()}
        turns = [(name, lane) for name, lanes in results.items() for lane in lanes]
        with ExitStack() as stack:
            entrants = {name: stack.enter_context(closing(self.enter(entry, kind))) for name, entry in entries.items()}
            for name, lane in turns:
                if warm(lane):
                    entrants[name].turn(lane, seconds)
            for _ in range(rounds):
                for name, lane in random.sample(turns, len(turns)):
                    samples, rate = entrants[name].turn(lane, seconds)
                    results[name][lane].rounds.append(samples)
                    results[name][lane].rates.append(rate)
            for entrant in entrants.values():
                entrant.verify()
        return results

    def close(self):
        if self._server:
            self._server.remove()

    def new_database(self):
        self._server = self._server or PostgresServer()
        return self._server.new_database()
