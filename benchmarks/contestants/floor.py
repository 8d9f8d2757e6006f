"""The least that a guard must ask of its database, in bare SQL, with every commit synced."""

import sqlite3
import threading
from contextlib import nullcontext

from benchmarks.contestant import Contestant, effect, is_postgres, round_trip

_TABLES = [
    "stops (scope TEXT PRIMARY KEY)",
    "intents (id TEXT PRIMARY KEY, status TEXT, note TEXT)",
    "log (id TEXT, note TEXT)",
    "totals (name TEXT PRIMARY KEY, total BIGINT)",
]
_COUNT = "INSERT INTO totals VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET total = totals.total + 1 RETURNING total"
_COUNTS = [(_COUNT, (name,)) for name in ("calls", "worth", "budget")]
_LOG, _MOVE = "INSERT INTO log VALUES (?, ?)", "UPDATE intents SET status = ? WHERE id = ?"


class _SQLite:
    def __init__(self, store):
        self._turn = threading.Lock()
        self._connection = sqlite3.connect(store, isolation_level=None, check_same_thread=False)
        self._connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")

    def commit(self, checks, writes):
        with self._turn:
            for statement in [("BEGIN IMMEDIATE",), *checks, *writes, ("COMMIT",)]:
                self._connection.execute(*statement).fetchall()


class _PostgreSQL(threading.local):
    def __init__(self, store):
        import psycopg

        self._connection = psycopg.connect(store, autocommit=True)

    def commit(self, checks, writes):
        """Two round trips, since the checks decide whether to write. A lone write needs one."""
        with self._connection.pipeline() if checks else nullcontext():
            if checks:
                self._send("BEGIN")
                for cursor in [self._send(*check) for check in checks]:
                    cursor.fetchall()
            for write in [*writes, ("COMMIT",)] if checks else writes:
                self._send(*write)

    def _send(self, sql, parameters=None):
        return self._connection.execute(sql.replace("?", "%s"), parameters)


def bare_sql(store, asks=False):
    """A stop check, a repeat check, three counters, the intent and its history row; then the result."""
    database = (_PostgreSQL if is_postgres(store) else _SQLite)(store)
    database.commit([], [(f"CREATE TABLE {table}",) for table in _TABLES])

    def checks(key):
        return [("SELECT 1 FROM stops WHERE scope = ?", ("",)), ("SELECT status FROM intents WHERE id = ?", (key,))]

    def admit(key, text, status="waiting", counts=()):
        intent = ("INSERT INTO intents VALUES (?, ?, ?)", (key, status, text))
        database.commit([*checks(key), *counts], [intent, (_LOG, (key, text))])
        return key

    def execute(key):
        result = effect()
        database.commit([], [(_MOVE, ("done", key))])
        return result

    def approve(key):
        database.commit(checks(key) + _COUNTS, [(_MOVE, ("running", key)), (_LOG, (key, "approved"))])
        return execute(key)

    def allowed(key, text):
        execute(admit(key, text, "running", _COUNTS))

    recorded = "SELECT count(*) FROM intents WHERE status = 'done'"
    return Contestant(round_trip(admit, approve) if asks else allowed, recorded=recorded)
