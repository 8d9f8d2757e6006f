"""The PostgreSQL driver: many hosts, on the database's clock.

Behind a pooler nothing outlives a transaction (no prepared statements, session locks or session settings), so
transaction mode is safe.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import DuplicatePreparedStatement, InvalidSqlStatementName, LockNotAvailable, ReadOnlySqlTransaction

from stayhand.ledger.postgres_link import FOR_ONE_TRANSACTION, FROZEN_AFTER, Link
from stayhand.ledger.postgres_session import FencedSession, RemoteSession, hashed
from stayhand.ledger.session import EVERYTHING, FENCED, PATIENCE, Driver, Retry, Session
from stayhand.model.errors import BadInput, LedgerUnavailable

MAX_CONNECTIONS = 10

# Without these, a server that vanishes leaves a call hanging for as long as TCP allows.
_CONNECTION_DEFAULTS = {
    "connect_timeout": 5,
    "tcp_user_timeout": 15_000,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "application_name": "stayhand",
}
_BEGIN = ["BEGIN ISOLATION LEVEL READ COMMITTED"]
_BEGIN_POOLED = _BEGIN + FOR_ONE_TRANSACTION
_BEGIN_SNAPSHOT = ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "SET LOCAL enable_seqscan = on"]
# Every writer holds the lock on everything, if only shared. `pg_locks` gives its key in two halves.
_END_FROZEN_WRITERS = """
SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = %s AND datname = current_database()
AND usename = session_user AND wait_event = 'ClientRead' AND state_change < now() - make_interval(secs => %s)
"""
_POOLED_AFTER_ALL = (DuplicatePreparedStatement, InvalidSqlStatementName)


class PostgreSQL(Driver):
    poll_seconds = 0.075

    def __init__(self, url: str, clock: Callable[[], int] | None) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:
            raise BadInput("the store is not a valid URL; write postgresql://USER:PASSWORD@HOST/NAME") from None
        self._options: dict[str, Any] = _CONNECTION_DEFAULTS | given | {"client_encoding": "UTF8"}  # as values are sent
        self._may_be_direct = True
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        self._clock = clock
        self._inherited: list[list[Link]] = []
        self._start_pool()

    @contextmanager
    def writing(self, lock: str | None) -> Iterator[Session]:
        with self._session(FencedSession if lock == FENCED else RemoteSession, prepare=True) as (link, session):
            session.begin(_BEGIN if link.direct else _BEGIN_POOLED)
            session.lock(EVERYTHING, "" if lock == EVERYTHING else "_shared")
            if lock and lock != FENCED:
                session.lock(lock)
            session.read_clock()
            yield session
            session.now  # noqa: B018 (a dead connection shows here, where trying again is still safe)
            try:
                session.commit()
            except (ReadOnlySqlTransaction, *_POOLED_AFTER_ALL):
                raise
            except psycopg.Error as error:
                if lock == FENCED:  # it can be tried again, whether it landed or not
                    raise
                # An error from a server that is still there means that it rolled back.
                in_doubt = link.connection.closed or error.sqlstate is None
                raise self._unavailable(error, in_doubt) from error

    @contextmanager
    def reading(self, *, snapshot: bool = False) -> Iterator[Session]:
        with self._session(RemoteSession, prepare=not snapshot) as (_, session):
            session.begin(_BEGIN_SNAPSHOT if snapshot else [])
            session.read_clock()
            yield session

    def queue_for(self, lock: str | None) -> str | None:
        return None if lock == FENCED else lock

    def scrub(self) -> None:
        """Autovacuum reclaims old row versions in its own time."""

    def health(self) -> list[str]:
        with self.reading() as session:
            ((fsync, standby),) = session.query("SELECT current_setting('fsync'), pg_is_in_recovery()")
        problems = ["fsync is off, so a power cut can lose commits"] if fsync == "off" else []
        return problems + (["this server is a standby, and cannot be written to"] if standby else [])

    def close(self) -> None:
        while self._pid == os.getpid() and self._idle:
            with suppress(IndexError):
                self._idle.pop().connection.close()

    def _start_pool(self) -> None:
        self._pid, self._places = os.getpid(), threading.BoundedSemaphore(MAX_CONNECTIONS)
        self._idle: list[Link] = []

    @contextmanager
    def _session(self, kind: type[RemoteSession], *, prepare: bool) -> Iterator[tuple[Link, RemoteSession]]:
        if self._pid != os.getpid():
            self._inherited.append(self._idle)  # a forked child must neither use nor close these
            self._start_pool()
        places, link, reused = self._places, None, False
        if not places.acquire(timeout=PATIENCE):
            raise LedgerUnavailable(f"the ledger at {self.name} stayed busy for {PATIENCE:.0f} s")
        try:
            with suppress(IndexError):
                link, reused = self._idle.pop(), True
            if link is None:
                link = Link(self._options)
                link.greet(self._may_be_direct)
            yield link, kind(link, self._clock, prepare=prepare)
        except _POOLED_AFTER_ALL as error:
            self._may_be_direct = False
            self.close()
            raise Retry from error
        except psycopg.Error as error:
            if isinstance(error, LockNotAvailable) and self._end_frozen_writers():
                raise Retry from error
            if link is not None and (link.connection.closed or isinstance(error, ReadOnlySqlTransaction)):
                # The server has restarted or failed over, so the other idle connections are no use either.
                self.close()
                if reused:
                    raise Retry from error
            raise self._unavailable(error) from error
        finally:
            if link is not None:
                self._give_back(link)
            places.release()

    def _end_frozen_writers(self) -> bool:
        """The server ends a client that freezes between round trips, but not one that does so while it is sending."""
        with suppress(psycopg.Error), psycopg.connect(autocommit=True, **self._options) as connection:
            return bool(connection.execute(_END_FROZEN_WRITERS, (hashed(EVERYTHING), FROZEN_AFTER)).fetchall())
        return False

    def _give_back(self, link: Link) -> None:
        with suppress(psycopg.Error):
            if not link.spoiled:
                link.roll_back()
                return self._idle.append(link)
        return link.connection.close()

    def _unavailable(self, error: Exception, in_doubt: bool = False) -> LedgerUnavailable:
        problem = str(error).strip().partition("\n")[0]
        return LedgerUnavailable(f"the ledger at {self.name} is unavailable: {problem}", in_doubt=in_doubt)
