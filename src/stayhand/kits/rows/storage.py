"""Reading and writing rows exactly as the database holds them.

SQLAlchemy's types round numbers, rewrite dates and confuse JSON's null with SQL's, so a value that is to be put
back never passes through them: it stays SQLite's own value, or PostgreSQL's own text.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.types import UserDefinedType

from stayhand.kits.rows.conditions import Column, Condition
from stayhand.model.errors import BadInput, Error

Key = tuple[Any, ...]
Row = dict[str, Any]

_KEYS_AT_ONCE = 200


class RolledBack(Error):
    """The database refused before the commit, so nothing changed. Unlike after `NotDone`, a purge is tried again."""


class _Raw(UserDefinedType[Any]):
    cache_ok = True


class Storage:
    def __init__(self, engine: sa.Engine, table: sa.Table) -> None:
        if not isinstance(engine, sa.Engine) or engine.dialect.name not in ("sqlite", "postgresql"):
            raise BadInput("the rows kit needs a synchronous SQLAlchemy Engine for SQLite or PostgreSQL")
        if not table.primary_key.columns:
            raise BadInput(f"{table.name} has no primary key, so its rows cannot be told apart")
        self.table, self.columns = table, {str(column.name): column for column in table.columns}
        self.key_names = [str(column.name) for column in table.primary_key.columns]
        self._engine, self._is_sqlite = engine, engine.dialect.name == "sqlite"

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[sa.Connection]:
        """Only an error from the commit itself leaves the outcome unknown."""
        with _before_commit():
            connection = self._engine.connect()
        with connection:
            with _before_commit():
                # Named outright, since the engine may be set to commit each statement.
                connection.execution_options(isolation_level="SERIALIZABLE" if self._is_sqlite else "READ COMMITTED")
                if writes and self._is_sqlite:  # it has no FOR UPDATE, but any write takes its one lock
                    connection.execute(sa.delete(self.table).where(sa.false()))
                yield connection
            try:
                connection.commit()
            except sa.exc.IntegrityError as error:  # a deferred constraint
                connection.rollback()
                raise _rolled_back(error) from error

    def count(self, connection: sa.Connection, where: Iterable[Condition]) -> int:
        return connection.execute(sa.select(sa.func.count()).select_from(self.table).where(*where)).scalar_one()

    def select(self, where: Iterable[Condition]) -> sa.Select[Any]:
        raw = [self._raw(column).label(f"raw_{index}") for index, column in enumerate(self.columns.values())]
        return sa.select(*raw).where(*where).order_by(*self.table.primary_key.columns)

    def fetch(self, connection: sa.Connection, query: sa.Select[Any]) -> dict[Key, Row]:
        rows = [dict(zip(self.columns, row, strict=True)) for row in connection.execute(query)]
        return {tuple(row[name] for name in self.key_names): row for row in rows}

    def lock(self, connection: sa.Connection, keys: Sequence[Key]) -> dict[Key, Row]:
        """The rows that still exist, which nobody else can then change until the transaction ends."""
        found: dict[Key, Row] = {}
        for batch in self._batches(keys):
            found |= self.fetch(connection, self.select([batch]).with_for_update())
        return found

    def as_stored(self, connection: sa.Connection, values: Row) -> Row:
        """What the columns would hold once given these values."""
        bound = [(self._bound(name, value), self.columns[name].type) for name, value in values.items()]
        # A bare parameter would take on the raw type, and so skip its own type's conversion.
        stored = [self._raw(sa.func.coalesce(v, None) if self._is_sqlite else sa.cast(v, kind)) for v, kind in bound]
        query = sa.select(*(value.label(f"raw_{index}") for index, value in enumerate(stored)))
        found = dict(zip(values, connection.execute(query).one(), strict=True))
        # SQLite keeps the text of a bare number in a JSON column as that number.
        numbers = [name for name, value in values.items() if self._is_sqlite and type(value) in (int, float)]
        return found | only(values, [name for name in numbers if isinstance(self.columns[name].type, sa.JSON)])

    def update(self, connection: sa.Connection, keys: Sequence[Key], values: Row, *, raw: bool = False) -> None:
        bound = {
            self.columns[name]: sa.literal(value, _Raw()) if raw else self._bound(name, value)
            for name, value in values.items()
        }
        for batch in self._batches(keys):
            connection.execute(sa.update(self.table).where(batch).values(bound))

    def delete(self, connection: sa.Connection, keys: Sequence[Key]) -> None:
        for batch in self._batches(keys):
            connection.execute(sa.delete(self.table).where(batch))

    def _bound(self, name: str, value: Any) -> sa.ColumnElement[Any]:
        return sa.null() if value is None else sa.literal(value, self.columns[name].type)

    def _raw(self, value: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        return sa.type_coerce(value, _Raw()) if self._is_sqlite else sa.cast(value, sa.Text)

    def _batches(self, keys: Sequence[Key]) -> Iterator[Condition]:
        columns: list[Column] = [self.columns[name] for name in self.key_names]
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            batch = [[sa.literal(part, _Raw()) for part in key] for key in keys[start : start + _KEYS_AT_ONCE]]
            if len(columns) == 1:
                yield columns[0].in_([part for (part,) in batch])
            else:
                yield sa.or_(*(sa.and_(*map(sa.ColumnElement.__eq__, columns, key)) for key in batch))


def only(row: Mapping[str, Any], names: Iterable[str]) -> Row:
    return {name: row[name] for name in names}


@contextmanager
def _before_commit() -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, OverflowError) as error:
        raise _rolled_back(error) from error


def _rolled_back(error: Exception) -> RolledBack:
    # Only the first line: the others quote the statement, and values from rows that the run may not see.
    first_line = str(getattr(error, "orig", None) or error).partition("\n")[0]
    return RolledBack(f"the database refused: {first_line}")
