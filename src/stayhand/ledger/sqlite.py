"""The SQLite driver: one host, any number of processes."""

import math
import os
import random
import stat
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import apsw

from stayhand.ledger.session import PATIENCE, Driver, Row, Session, Stale, expand
from stayhand.model.errors import LedgerUnavailable
from stayhand.model.instants import system_now

IN_MEMORY = ":memory:"

# Otherwise cached statements fill the connection's quick allocator, and each row's values go through malloc.
_KEPT = apsw.SQLITE_PREPARE_PERSISTENT
_DIALECT = {
    "each": "json_each(?)",
    "serial": "INTEGER PRIMARY KEY",
    "key": "TEXT",
    "compact": "WITHOUT ROWID",
    "last_event": "last_insert_rowid()",
    # With one writer, rows commit in order, so those after the last sealed one need no index to be found.
    "links_indexed": "WHERE link IS NOT NULL",
    "unsealed": "link IS NULL AND seq > "
    "COALESCE((SELECT seq FROM stayhand_history WHERE link IS NOT NULL ORDER BY link DESC LIMIT 1), 0)",
}
_NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "afs", "ceph", "glusterfs", "lustre", "gpfs"),
    *("sshfs", "s3fs", "gcsfuse", "rclone"),
}
_WAL_PAGES_AT_REST = 250
_PRAGMAS = (
    "PRAGMA journal_mode=WAL",
    "PRAGMA synchronous=FULL",  # with NORMAL, a power cut can lose a commit whose effect has happened
    "PRAGMA fullfsync=ON",  # macOS otherwise leaves it in the drive's cache
    "PRAGMA secure_delete=ON",  # so that `erase` leaves no old copy of a row behind
    "PRAGMA journal_size_limit=67108864",
    "PRAGMA wal_autocheckpoint=6000",  # fewer than one call in a hundred then pays for a checkpoint
    "PRAGMA cache_size=-16000",
)


@lru_cache(maxsize=1024)
def _sql(statement: str) -> str:
    return expand(statement, _DIALECT)


class _Session(Session):
    now = 0

    def __init__(self, cursor: apsw.Cursor, now: int) -> None:
        self.usage, self.after_commit, self._cursor, self.now = {}, [], cursor, now

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self._cursor.execute(_sql(sql), parameters, prepare_flags=_KEPT).fetchall()

    def update(self, sql: str, parameters: Sequence[Any]) -> None:
        if not self._cursor.execute(_sql(sql), parameters, prepare_flags=_KEPT).connection.changes():
            raise Stale

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self._cursor.execute(_sql(sql), parameters, prepare_flags=_KEPT)

    def write_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self._cursor.executemany(_sql(sql), rows, prepare_flags=_KEPT)

    def lock(self, name: str) -> None:
        """SQLite has one writer at a time, so a transaction already holds every lock."""

    def try_lock(self, name: str) -> bool:
        return True

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_schema WHERE name = ?", (_sql(f"{{{name}}}"),)))


class _Line:
    """A connection that one thread uses at a time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.connection: apsw.Connection | None = None
        self.inode = 0  # of the file that it has open

    def release(self) -> None:
        if self.connection is not None and self.connection.readonly("main"):
            self.close()  # it would stay read-only after the file was put right
        self.lock.release()

    def close(self) -> None:
        connection, self.connection = self.connection, None
        if connection is not None:
            with suppress(apsw.Error):
                connection.close(force=True)


class SQLite(Driver):
    poll_seconds = 0.05

    def __init__(self, path: str, clock: Callable[[], int] | None) -> None:
        self.name = path if path == IN_MEMORY else str(Path(path).expanduser().absolute())
        self._clock = clock or system_now
        self._existed = False
        self._writer = _Line()
        self._reader = self._writer if path == IN_MEMORY else _Line()
        if path != IN_MEMORY:
            _drivers.add(self)

    @contextmanager
    def writing(self, lock: str | None) -> Iterator[Session]:
        line, committing = self._take(self._writer), False
        try:
            connection = self._open(line)
            try:
                cursor = connection.execute("BEGIN IMMEDIATE")
                yield _Session(cursor, self._clock())
                committing = True
                cursor.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")
        except (apsw.Error, OSError) as error:
            raise self._unavailable(line, error, committing and not isinstance(error, apsw.FullError)) from error
        finally:
            line.release()

    @contextmanager
    def reading(self, *, snapshot: bool = False) -> Iterator[Session]:
        # The writer's page cache is warm, so it is the quicker one whenever it is free.
        if snapshot and self.name != IN_MEMORY:
            line = self._take(_Line())  # a long read must not hold up the others
        else:
            line = self._writer if self._writer.lock.acquire(blocking=False) else self._take(self._reader)
        try:
            connection = self._open(line)
            if snapshot:
                connection.execute("BEGIN")
            yield _Session(connection.cursor(), self._clock())
        except (apsw.Error, OSError) as error:
            raise self._unavailable(line, error) from error
        finally:
            if line not in (self._writer, self._reader):
                line.close()
            elif snapshot and line.connection:
                line.connection.execute("ROLLBACK")
            line.release()

    def queue_for(self, lock: str | None) -> str | None:
        return "the writer"

    def tidy(self) -> None:
        # After a checkpoint the WAL is written over from its start, and that syncs far sooner than a file that grows.
        with self.reading() as session:
            ((_, pages, copied),) = session.query("PRAGMA wal_checkpoint(NOOP)")
            if pages - copied > _WAL_PAGES_AT_REST:
                session.query("PRAGMA wal_checkpoint(PASSIVE)")

    def scrub(self) -> None:
        wait = _Waiter()
        with self.reading() as session:
            for tries in count():
                ((busy, pages, _),) = session.query("PRAGMA wal_checkpoint(TRUNCATE)")
                # While another connection makes a checkpoint, SQLite gives up at once and counts no pages.
                if not (busy and pages < 0 and wait(tries)):
                    break
        if busy:
            raise LedgerUnavailable("it is erased, but a long read keeps old copies in the WAL; erase again later")

    def damage(self, most_bytes: float = math.inf) -> list[str] | None:
        with self.reading(snapshot=True) as session:
            if (
                session.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0]
                > most_bytes
            ):
                return None
            return [f"damaged: {text}" for (text,) in session.query("PRAGMA quick_check(5)") if text != "ok"]

    def health(self) -> list[str]:
        problems = []
        if self.name != IN_MEMORY and os.name == "posix" and os.stat(self.name).st_mode & 0o077:
            problems.append(f"others can read or write the file; run chmod 600 {self.name}")
        return problems

    def close(self) -> None:
        if self.name != IN_MEMORY:
            for line in (self._reader, self._writer):
                with line.lock:
                    line.close()

    def _take(self, line: _Line) -> _Line:
        if not line.lock.acquire(timeout=PATIENCE):
            raise LedgerUnavailable(f"the ledger at {self.name} stayed busy for {PATIENCE:.0f} s")
        return line

    def _open(self, line: _Line) -> apsw.Connection:
        if self.name == IN_MEMORY:
            return line.connection or self._connect(line)
        # SQLite would go on committing to a file that has been deleted or replaced, where nobody could find it.
        if line.connection is not None and os.stat(self.name).st_ino == line.inode:
            return line.connection
        line.close()
        path = Path(os.path.realpath(self.name))
        if not self._existed:  # a ledger that vanishes is not begun again, with every limit and stop forgotten
            _refuse_network(path)
            _create_private(path)
        line.inode = path.stat().st_ino
        _mend_modes(path)
        connection, self._existed = self._connect(line), True
        return connection

    def _connect(self, line: _Line) -> apsw.Connection:
        line.connection = connection = apsw.Connection(self.name, statementcachesize=200)
        connection.set_busy_handler(wait := _Waiter())
        for pragma in _PRAGMAS:
            tries = 0
            while True:
                try:
                    connection.execute(pragma).fetchall()
                    break
                except apsw.BusyError:  # changing to WAL does not call the busy handler
                    if not wait(tries):
                        raise
                    tries += 1
        return connection

    def _unavailable(self, line: _Line, error: Exception, in_doubt: bool = False) -> LedgerUnavailable:
        if self.name != IN_MEMORY:
            line.close()  # the next use starts afresh, and so finds a file that has been put right
        return LedgerUnavailable(f"the ledger at {self.name} is unavailable: {error}", in_doubt=in_doubt)


class _Waiter:
    """SQLite's own handler backs off to 100 ms, which lets busier writers starve this one."""

    _since = 0.0

    def __call__(self, tries: int) -> bool:
        if tries == 0:
            self._since = time.monotonic()
        time.sleep(random.uniform(0.0001, 0.002))
        return time.monotonic() - self._since < PATIENCE


def _refuse_network(path: Path) -> None:
    """The WAL's index is shared memory, so hosts would overwrite each other's commits."""
    from psutil import disk_partitions

    kinds = {Path(mount.mountpoint): mount.fstype for mount in disk_partitions(all=True)}
    kind = next((kinds[place] for place in (path, *path.parents) if place in kinds), "")
    if kind.removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS:
        raise OSError(f"SQLite is not safe on a network file system ({kind}); use a local disk, or PostgreSQL")


def _create_private(path: Path) -> None:
    """SQLite gives the WAL the mode of the file. An existing file is left unopened: closing it drops locks."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _creating, suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def _mend_modes(path: Path) -> None:
    found = path.stat()
    with suppress(PermissionError):  # it is another user's
        if found.st_size == 0 and stat.S_ISREG(found.st_mode):  # made by `touch`, for the ledger to begin in
            path.chmod(found.st_mode & 0o600)
        # Files made while the ledger was read-only took that mode, and would keep it read-only.
        for companion in (Path(f"{path}-wal"), Path(f"{path}-shm")):
            with suppress(FileNotFoundError):
                if found.st_mode & ~companion.stat().st_mode & stat.S_IWUSR:
                    companion.chmod(stat.S_IMODE(found.st_mode))


_creating = threading.Lock()
_drivers: "weakref.WeakSet[SQLite]" = weakref.WeakSet()
_held_for_fork: list[_Line] = []


def _close_before_fork() -> None:
    # A child that inherits an open connection believes it holds the parent's file locks, and does not.
    lines = [line for driver in list(_drivers) for line in (driver._writer, driver._reader)]
    for line in lines:
        line.lock.acquire()
        _held_for_fork.append(line)
        line.close()


def _release_after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork, after_in_parent=_release_after_fork, after_in_child=_release_after_fork
    )
