"""What the ledger's statements need from a database driver."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from stayhand.model.action import index_key
from stayhand.model.shares import Usage
from stayhand.model.values import encode

Row = tuple[Any, ...]

EVERYTHING = "everything"
"""A lock that excludes every other writer. Every other transaction holds it shared."""
ACROSS_TENANTS = "across tenants"
"""A lock on the counts that tenants share. It is always taken last."""
FENCED = "fenced"
"""No lock but the shared one, for work that begins with an `update`, and so cannot land twice.

`Stale` reaches its caller, and may come as late as the commit.
"""

PATIENCE = 15.0
"""Seconds to wait for a lock, before the ledger counts as unavailable."""


def tenant_lock(gate: str, tenant: str) -> str:
    """Admissions and transitions within one tenant take turns. Different tenants do not contend."""
    return index_key(gate, tenant)


class Retry(Exception):
    """Nothing was committed, and running the transaction again should work."""


class Stale(Retry):
    """Another writer changed the action first."""


class Session(ABC):
    """One transaction, or one series of reads.

    Statements use `?` for parameters, `{name}` for a table, and `{each}` for a table whose `value` column
    holds the items of one parameter made by `each()`. `{last_event}` is the `seq` of the history row that the
    session has just written, or of a later one that has been committed.
    """

    remote = False
    """Whether each query is a round trip."""

    usage: dict[str, Usage]
    """The meters read or written so far."""
    after_commit: list[Callable[[], None]]

    @property
    @abstractmethod
    def now(self) -> int:
        """The ledger's clock, read once, after the locks were taken."""

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]: ...

    @abstractmethod
    def write_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """May be sent later, with the next query or the commit."""

    @abstractmethod
    def update(self, sql: str, parameters: Sequence[Any]) -> None:
        """If it changes no row, `Stale` is raised."""

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self.write_many(sql, [parameters])

    def expect(self, sql: str, parameters: Sequence[Any]) -> None:  # noqa: B027
        """A hint that this query is coming, so that a driver can send it along with an earlier one."""

    @abstractmethod
    def lock(self, name: str) -> None: ...

    @abstractmethod
    def try_lock(self, name: str) -> bool:
        """Never waits, so it is safe out of the usual order of locks."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...


class Driver(ABC):
    name: str
    """Where the ledger is, with no password in it."""
    poll_seconds: float

    @abstractmethod
    def writing(self, lock: str | None) -> AbstractContextManager[Session]:
        """Commits durably on success. Raises `LedgerUnavailable` for any fault of the database."""

    @abstractmethod
    def queue_for(self, lock: str | None) -> str | None:
        """Transactions with the same answer cannot overlap, and so may as well be one. None if it waits for nobody."""

    @abstractmethod
    def reading(self, *, snapshot: bool = False) -> AbstractContextManager[Session]: ...

    def tidy(self) -> None:  # noqa: B027
        """Upkeep that would otherwise fall to a call."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove leftover copies of deleted data, as far as the database allows."""

    @abstractmethod
    def health(self) -> list[str]:
        """What is wrong with the database or its settings."""

    def damage(self, most_bytes: float = math.inf) -> list[str] | None:
        """What reading the whole file shows, where there is one. None if it is too large to read."""
        return []

    @abstractmethod
    def close(self) -> None:
        """Release connections. They are opened again if needed."""


def each(values: Iterable[str]) -> str:
    return encode(list(values)).decode()


def expand(sql: str, dialect: dict[str, str]) -> str:
    # The prefix lets the ledger share a database with an application's own tables.
    return re.sub(r"\{(\w+)\}", lambda match: dialect.get(match[1], f"stayhand_{match[1]}"), sql)
