"""Making, checking, undoing and purging the change that a preview resolved."""

from collections.abc import Iterable
from typing import Any

import msgspec
import sqlalchemy as sa

from stayhand.gate.context import ActionView
from stayhand.kits.rows.mixins import PROVENANCE
from stayhand.kits.rows.storage import Key, Row, Storage, only
from stayhand.model.action import short_hash
from stayhand.model.errors import NotDone
from stayhand.model.text import listed


class _Was(msgspec.Struct, array_like=True):
    key: Key
    values: Row  # of the columns that the action writes
    stamps: Row
    rest: str  # a fingerprint of the other columns


class _Kept(msgspec.Struct):
    """An action's `restore`."""

    written: Row  # as the database will hold it
    compared: list[str]  # the columns in `rest`, so that a column added later does not look like a change
    rows: list[_Was]

    @property
    def keys(self) -> list[Key]:
        return [was.key for was in self.rows]

    def is_as_before(self, was: _Was, row: Row | None) -> bool:
        return row is not None and only(row, self.written) == was.values and self.is_otherwise_same(was, row)

    def is_written(self, row: Row | None) -> bool:
        return row is not None and only(row, self.written) == self.written

    def is_otherwise_same(self, was: _Was, row: Row) -> bool:
        return short_hash([row.get(name) for name in self.compared]) == was.rest


class RowChanges:
    def __init__(self, storage: Storage) -> None:
        self._storage, columns = storage, storage.columns
        # An `origin` or `approved_by` with no `agent_run_id` beside it is the application's own column.
        self.provenance = [name for name in PROVENANCE if name in columns and "agent_run_id" in columns]
        self.computed = [name for name, column in columns.items() if column.computed is not None]
        automatic = [name for name, c in columns.items() if c.onupdate is not None or c.server_onupdate is not None]
        self._stamps = [name for name in (*self.provenance, *automatic) if name not in self.computed]

    def restore_data(self, rows: dict[Key, Row], written: Row) -> Any:
        stamps = [name for name in self._stamps if name not in written]
        compared = [name for name in self._storage.columns if name not in (*written, *stamps, *self.computed)]
        before = [
            _Was(key, only(row, written), only(row, stamps), short_hash([row[name] for name in compared]))
            for key, row in rows.items()
        ]
        return msgspec.to_builtins(_Kept(written, compared, before), builtin_types=[bytes])

    def apply(self, action: ActionView, values: Row | None = None) -> None:
        """With no `values`, it writes what the preview chose, such as the time of a deletion."""
        kept, storage = _kept(action), self._storage
        with storage.transaction(writes=True) as connection:
            rows = storage.lock(connection, kept.keys)
            self._refuse("its preview", (was for was in kept.rows if not kept.is_as_before(was, rows.get(was.key))))
            provenance = only(action.provenance, self.provenance)
            storage.update(connection, kept.keys, (values or kept.written) | provenance, raw=values is None)
            rows = storage.lock(connection, kept.keys)
            if not all(kept.is_written(rows.get(key)) for key in kept.keys):
                raise NotDone("the database would hold other values than the preview showed, as when a trigger acts")

    def check(self, action: ActionView) -> bool | None:
        kept = _kept(action)
        with self._storage.transaction(writes=True) as connection:  # waits for a commit that is still on its way
            rows = self._storage.lock(connection, kept.keys)
        if all(kept.is_written(rows.get(key)) for key in kept.keys):
            return True
        return False if all(kept.is_as_before(was, rows.get(was.key)) for was in kept.rows) else None

    def undo(self, action: ActionView) -> None:
        kept = _kept(action)
        with self._storage.transaction(writes=True) as connection:
            rows = self._storage.lock(connection, kept.keys)
            self._refuse("that action", (was for was in kept.rows if not kept.is_written(rows.get(was.key))))
            self._put_back(connection, kept, rows)

    def purge(self, action: ActionView) -> None:
        """Only rows that still bear this very deletion's time, and that nobody has touched."""
        kept = _kept(action)
        with self._storage.transaction(writes=True) as connection:
            rows = self._storage.lock(connection, kept.keys)
            still_deleted = [was for was in kept.rows if kept.is_written(rows.get(was.key))]
            doomed = [was.key for was in still_deleted if kept.is_otherwise_same(was, rows[was.key])]
            if rows and not doomed:
                raise NotDone("its rows have since been restored, changed or deleted again")
            self._storage.delete(connection, doomed)

    def label(self, key: Key) -> str:
        parts = [part.hex() if isinstance(part, bytes) else str(part).replace(",", "\\,") for part in key]
        return f"{self._storage.table.fullname}:{','.join(parts)}"

    def _put_back(self, connection: sa.Connection, kept: _Kept, rows: dict[Key, Row]) -> None:
        alike: dict[str, tuple[Row, list[Key]]] = {}
        for was in kept.rows:
            # If someone has changed another column since, the stamps are now about their change.
            values = was.values | (was.stamps if kept.is_otherwise_same(was, rows[was.key]) else {})
            alike.setdefault(repr(values), (values, []))[1].append(was.key)
        for values, keys in alike.values():
            self._storage.update(connection, keys, values, raw=True)

    def _refuse(self, since: str, changed: Iterable[_Was]) -> None:
        if labels := [self.label(was.key) for was in changed]:
            raise NotDone(f"{listed(labels)} changed since {since}, so no row was written")


def _kept(action: ActionView) -> _Kept:
    return msgspec.convert(action.effect.restore, _Kept)
