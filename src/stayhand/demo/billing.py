"""The desk's own system of record: a small SQLite file, apart from the ledger. Everyone in it is made up."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from stayhand import NotDone

PROVENANCE = ("origin", "agent_run_id", "policy_version", "decision_tier", "approved_by", "experiment_arm")

_SCHEMA = f"""
CREATE TABLE customers (id TEXT PRIMARY KEY, name TEXT, email TEXT, legal_hold INTEGER, disputed INTEGER);
CREATE TABLE subscriptions (
    id TEXT PRIMARY KEY, customer_id TEXT, plan TEXT, term TEXT, seats INTEGER, pence INTEGER, period_end TEXT,
    cancel_at TEXT, cancel_reason TEXT, action_id TEXT, {" TEXT, ".join(PROVENANCE)} TEXT
);
CREATE TABLE orders (id TEXT PRIMARY KEY, customer_id TEXT, pence INTEGER);
CREATE TABLE refunds (key TEXT PRIMARY KEY, order_id TEXT, pence INTEGER);
CREATE TABLE sent_mail (key TEXT PRIMARY KEY, recipient TEXT, subject TEXT, body TEXT);
CREATE TABLE notes (id TEXT PRIMARY KEY, customer_id TEXT, text TEXT, deleted_by TEXT);
"""
_NAMES = [
    *("Sam Carter", "Sam Carver", "Priya Nair", "Tom Okafor", "Lena Fischer", "Diego Ruiz", "Mei Lin"),
    *("Noor Haddad", "Ivan Petrov", "Ada Mensah", "Joe Walsh", "Harbour Logistics", "Juniper Dental"),
]
_ANNUAL = {"Harbour Logistics": (45, 540_000), "Juniper Dental": (12, 144_000)}  # seats, pence


class Billing:
    def __init__(self, path: Path, now: datetime) -> None:
        self._path = path
        if not path.exists():
            self._seed(now)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path)) as database, database:
            database.row_factory = sqlite3.Row
            yield database

    def rows(self, sql: str, *parameters: Any) -> list[sqlite3.Row]:
        with self.transaction() as database:
            return database.execute(sql, parameters).fetchall()

    def change(self, sql: str, *parameters: Any, otherwise: str) -> None:
        """Change one row, or say that nothing was changed."""
        with self.transaction() as database:
            if database.execute(sql, parameters).rowcount != 1:
                raise NotDone(otherwise)

    def with_customer(self, table: str, row_id: str) -> sqlite3.Row:
        joined = f"{table} t JOIN customers c ON c.id = t.customer_id"
        found = self.rows(f"SELECT t.*, name, email, legal_hold, disputed FROM {joined} WHERE t.id = ?", row_id)
        if not found:
            raise NotDone(f"there is no {table[:-1]} {row_id}")
        return found[0]

    def _seed(self, now: datetime) -> None:
        period_end = (now + timedelta(days=45)).replace(hour=0, minute=0, second=0, microsecond=0).isoformat()
        with self.transaction() as database:
            database.executescript(_SCHEMA)
            for number, name in enumerate(_NAMES, 1):
                customer, email = f"cus_{number}", f"{name.lower().replace(' ', '.')}@example.com"
                seats, pence = _ANNUAL.get(name, (2 + number % 3, 1200 * (2 + number % 3)))
                plan, term = ("Business", "annual") if name in _ANNUAL else ("Team", "monthly")
                database.execute("INSERT INTO customers VALUES (?, ?, ?, 0, 0)", (customer, name, email))
                database.execute(
                    "INSERT INTO subscriptions (id, customer_id, plan, term, seats, pence, period_end) "
                    "VALUES (?, ?, ?, ?, ?, ?, ?)",
                    (f"sub_{number}", customer, plan, term, seats, pence, period_end),
                )
                database.execute("INSERT INTO orders VALUES (?, ?, ?)", (f"ord_{number}", customer, pence))
            database.execute("INSERT INTO notes VALUES ('note_1', 'cus_3', 'Old delivery address', NULL)")
