"""Finding a ledger, and running transactions on it."""

import os
from collections.abc import Callable
from typing import TypeVar

from stayhand.ledger import migrations
from stayhand.ledger.commits import SharedCommits
from stayhand.ledger.session import EVERYTHING, FENCED, Driver, Retry, Session, Stale
from stayhand.model.errors import BadInput, LedgerUnavailable
from stayhand.model.instants import Clock, to_instant

T = TypeVar("T")
Store = str | os.PathLike[str]

_MOST_TRIES = 20


class Rollback(Exception):
    """Raise it inside a transaction to keep nothing, and return `value`."""

    def __init__(self, value: object) -> None:
        self.value = value


def default_store() -> str:
    if named := os.environ.get("STAYHAND_STORE"):
        return named
    from platformdirs import user_data_path

    return str(user_data_path("stayhand", appauthor=False) / "ledger.db")


class Ledger:
    """Opens, and is created or migrated, at its first use."""

    def __init__(self, store: Store | None = None, clock: Clock | None = None) -> None:
        self.location = os.fspath(store or default_store())
        self.is_default = not store
        self.clock = (lambda: to_instant(clock())) if clock else None
        self.driver = _driver(self.location, self.clock)
        self._ready = False
        self._shared, self._pid = SharedCommits(self._transact), os.getpid()

    def transact(self, lock: str | None, work: Callable[[Session], T]) -> T:
        """Run `work` in a durable transaction. It may be rerun, on any thread, so it must change nothing else."""
        self._prepare()
        if self._pid != os.getpid():  # the threads that were queueing are the parent's
            self._shared, self._pid = SharedCommits(self._transact), os.getpid()

        def reporting(session: Session) -> tuple[T, list[Callable[[], None]]]:
            session.after_commit = []  # its own, though it may share the session
            return work(session), session.after_commit

        try:
            queue = self.driver.queue_for(lock)
            result, reports = self._shared.run(queue, lock, reporting) if queue else self._transact(lock, reporting)
        except Rollback as rollback:
            return rollback.value  # type: ignore[return-value]
        for report in reports:
            report()
        return result

    def read(self, work: Callable[[Session], T], *, snapshot: bool = False) -> T:
        self._prepare()
        return self._read(work, snapshot)

    def close(self) -> None:
        self.driver.close()

    def _prepare(self) -> None:
        if not self._ready:
            if self._read(migrations.version) < len(migrations.MIGRATIONS):
                self._transact(EVERYTHING, migrations.migrate)
            self._ready = True

    def _transact(self, lock: str | None, work: Callable[[Session], T]) -> T:
        for _ in range(_MOST_TRIES):
            try:
                with self.driver.writing(lock) as session:
                    return work(session)
            except Retry as error:
                if lock == FENCED and isinstance(error, Stale):
                    raise
        raise self._unsteady()

    def _read(self, work: Callable[[Session], T], snapshot: bool = False) -> T:
        for _ in range(_MOST_TRIES):
            try:
                with self.driver.reading(snapshot=snapshot) as session:
                    return work(session)
            except Retry:
                continue
        raise self._unsteady()

    def _unsteady(self) -> LedgerUnavailable:
        return LedgerUnavailable(f"the ledger at {self.driver.name} failed {_MOST_TRIES} times in a row")


def _driver(location: str, clock: Callable[[], int] | None) -> Driver:
    if location.startswith(("postgresql://", "postgres://")):
        try:
            from stayhand.ledger.postgres import PostgreSQL
        except ImportError as error:
            raise BadInput("PostgreSQL needs an extra: install stayhand[postgres]") from error
        return PostgreSQL(location, clock)
    if "://" in location:
        scheme = location.partition("://")[0]
        raise BadInput(f"a store is the path of a SQLite file or a postgresql:// URL, not {scheme}://")
    from stayhand.ledger.sqlite import SQLite

    return SQLite(location, clock)
