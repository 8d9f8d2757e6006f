"""The reference SQLite server. A write is tried on this machine, counted and rolled back, before anyone is asked."""

import os
import re
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import ClassVar

from msgspec import Struct

from stayhand.gate.context import ActionView
from stayhand.mcp.kits.base import READ, UNDOABLE, Kit, typed, with_no_way_back
from stayhand.mcp.upstream import ToolError
from stayhand.mcp.wire import Json, text_of
from stayhand.model.effect import Effect
from stayhand.model.errors import NotDone
from stayhand.model.text import listed, shorten

_SECONDS = 2.0  # for one trial, since some clients wait only five for an answer
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_WRITING = {sqlite3.SQLITE_INSERT: "insert into", sqlite3.SQLITE_UPDATE: "update", sqlite3.SQLITE_DELETE: "delete from"}
_CREATING = {sqlite3.SQLITE_CREATE_TABLE, sqlite3.SQLITE_CREATE_INDEX}
_WRITES_FROM_SELECT = {"pragma_optimize", "optimize"}
# What the server's build of SQLite would refuse too. It may have functions and syntax that ours lacks.
_SURE_TO_FAIL = ("no such table", "no such column", "has no column", "already exists", "one statement at a time")
_REPLACE = re.compile(r"\breplace\b(?!\s*\()", re.IGNORECASE)  # and not the function of that name
_MENTIONS = "SELECT name, sql FROM sqlite_master WHERE sql LIKE '%' || ? || '%' OR tbl_name = ?1 ORDER BY name"


class _Query(Struct):
    query: str


class _Watch:
    """SQLite's own account of what a statement does, by way of its authorizer."""

    def __init__(self, allowed: set[int] | None) -> None:
        self._allowed = allowed
        self.seen: defaultdict[int, list[str]] = defaultdict(list)

    def __call__(self, action: int, first: str | None, second: str | None, *_: object) -> int:
        name = (second if action == sqlite3.SQLITE_FUNCTION else first) or ""
        if not name.startswith("sqlite_") and name not in self.seen[action]:
            self.seen[action].append(name)
        return sqlite3.SQLITE_OK if self._allowed is None or action in self._allowed else sqlite3.SQLITE_DENY


class SqliteKit(Kit):
    rules: ClassVar = dict.fromkeys(("read_query", "list_tables", "describe_table"), READ) | {
        "write_query": {"kind": "final"},
        "create_table": UNDOABLE,
        "append_insight": {"kind": "final", "route": "run"},  # a note in the server's memory, gone when it exits
    }
    undoes_alone = True

    def hooks(self, tool: str) -> Json:
        errors = {"after": _raise_errors, "fails_cleanly": ToolError}
        hooks: dict[str, Json] = {
            "read_query": {"preview": self._read},
            "write_query": {"preview": self._write, **errors},
            "create_table": {"preview": self._create, "undo": _drop, **errors},
        }
        return hooks.get(tool, {})

    def _read(self, arguments: Json) -> Effect:
        query, watch = typed(arguments, _Query).query, _Watch(None)
        if not query.strip().upper().startswith("SELECT"):
            raise NotDone("read_query takes only a SELECT; use write_query")
        try:
            with _opened(self._database(), "ro") as connection:
                connection.set_authorizer(watch)
                connection.execute(f"EXPLAIN {query}")
            names = {name.lower() for action in _READING for name in watch.seen[action]}
        except sqlite3.Error:
            names = {name for name in _WRITES_FROM_SELECT if name in query.lower()}
        if writing := names & _WRITES_FROM_SELECT:
            raise NotDone(f"{max(writing)} writes to the database, which read_query must not")
        return Effect()

    def _write(self, arguments: Json) -> Effect:
        query, watch = typed(arguments, _Query).query, _Watch({*_READING, *_WRITING})
        try:
            with self._trial(query, watch) as connection:
                rows = connection.total_changes  # with those that triggers change
                replacing = _may_replace(connection, query, watch)
        except sqlite3.Error as error:
            return _uncounted(query, error)
        doing = [f"{verb} {table}" for action, verb in _WRITING.items() for table in watch.seen[action]]
        return Effect(
            summary=f"SQL that would touch {rows:,} row{'' if rows == 1 else 's'}: {listed(doing) or 'no table'}",
            targets=[self._target(table) for action in _WRITING for table in watch.seen[action]],
            count=rows,
            affected={"rows": rows},
            uncertain=replacing,
            consequences=["Rows that REPLACE deletes to make room are not counted"] if replacing else [],
        )

    def _create(self, arguments: Json) -> Effect:
        query, watch = typed(arguments, _Query).query, _Watch({*_READING, *_WRITING, *_CREATING})
        if not query.strip().upper().startswith("CREATE TABLE"):
            raise NotDone("create_table takes only CREATE TABLE; use write_query")
        try:
            with _opened(self._database(), "ro") as connection:
                tables = {name.lower() for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            with self._trial(query, watch) as connection:
                table = next(iter(watch.seen[sqlite3.SQLITE_CREATE_TABLE]), "")
                if table.lower() in tables:
                    return Effect(summary=f"Leave the table {table} as it is")
                made = _as_it_is(connection, table)
        except sqlite3.Error as error:
            return with_no_way_back(_uncounted(query, error), "It could not be tried, so nothing can take it back")
        restore = {"database": str(self._database()), "table": table, "made": made}
        effect = Effect(summary=f"Create the table {table}", targets=[self._target(table)], restore=restore)
        return with_no_way_back(effect, "It also copies rows, which no undo is kept for") if made["rows"] else effect

    @contextmanager
    def _trial(self, query: str, watch: _Watch) -> Iterator[sqlite3.Connection]:
        with _opened(self._database(), "rw") as connection:
            connection.execute("PRAGMA cache_spill = OFF")  # so that nothing reaches the database's file
            connection.execute("BEGIN IMMEDIATE")  # closing rolls it back, and the authorizer denies COMMIT
            connection.set_authorizer(watch)
            for _ in connection.execute(query):
                pass
            connection.set_authorizer(None)
            yield connection

    def _database(self) -> Path:
        return Path(os.path.realpath(os.path.expanduser(self.option("--db-path") or "sqlite_mcp_server.db")))

    def _target(self, table: str) -> str:
        return f"{self._database().name} {table.lower()}"


@contextmanager
def _opened(database: Path, mode: str) -> Iterator[sqlite3.Connection]:
    end = time.monotonic() + _SECONDS
    address = f"{database.as_uri()}?mode={mode}"
    with closing(sqlite3.connect(address, uri=True, isolation_level=None, timeout=_SECONDS)) as connection:
        connection.set_progress_handler(lambda: time.monotonic() > end, 10_000)
        yield connection


def _uncounted(query: str, error: sqlite3.Error) -> Effect:
    if isinstance(error, sqlite3.IntegrityError) or any(words in str(error) for words in _SURE_TO_FAIL):
        raise NotDone(f"the database would refuse it: {error}")
    reasons = {"not authorized": "it does more than change rows", "interrupted": f"it takes over {_SECONDS:g} s"}
    why = reasons.get(str(error), str(error))
    return Effect(summary=f"SQL whose rows cannot be counted ({why}): {shorten(query, 200)}", uncertain=True)


def _may_replace(connection: sqlite3.Connection, query: str, watch: _Watch) -> bool:
    tables = [table for action in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE) for table in watch.seen[action]]
    texts = [query, *(sql or "" for table in tables for _, sql in connection.execute(_MENTIONS, (table,)))]
    return bool(tables) and any(_REPLACE.search(text) for text in texts)


def _as_it_is(connection: sqlite3.Connection, table: str) -> Json:
    """Whether it has rows, and all in the schema that mentions it: its indexes, triggers, views and foreign keys."""
    (rows,) = connection.execute(f"SELECT EXISTS (SELECT 1 FROM {_quoted(table)})").fetchone()
    return {"rows": rows, "schema": [list(row) for row in connection.execute(_MENTIONS, (table,))]}


def _drop(action: ActionView) -> None:
    if "table" not in (kept := action.effect.restore):
        return  # it was there already
    try:
        with _opened(Path(kept["database"]), "rw") as connection:
            connection.execute("BEGIN IMMEDIATE")
            if _as_it_is(connection, kept["table"]) != kept["made"]:
                raise NotDone(f"the table {kept['table']} has been filled, changed or referred to since")
            connection.execute(f"DROP TABLE {_quoted(kept['table'])}")
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        raise NotDone(str(error)) from error


def _raise_errors(result: Json) -> None:
    """The server reports a failure as an ordinary result."""
    if (text := text_of(result)).startswith(("Database error: ", "Error: ")):
        raise ToolError(text)


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


KIT = SqliteKit
