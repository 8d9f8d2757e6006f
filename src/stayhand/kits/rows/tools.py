"""The two row tools, and their previews."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from stayhand.gate.context import current
from stayhand.gate.gate import Gate
from stayhand.gate.tool import Options
from stayhand.kits.registering import register
from stayhand.kits.rows.changes import RowChanges
from stayhand.kits.rows.conditions import Column, Condition, conditions, named, typed
from stayhand.kits.rows.storage import Key, RolledBack, Row, Storage
from stayhand.model.action import short_hash
from stayhand.model.effect import Effect, distinct
from stayhand.model.errors import BadInput, NotDone
from stayhand.model.text import listed, shorten

_SAMPLE = 5
_WHERE = (
    "`where` maps columns to a value, a list of values, or comparisons such as "
    '{"gte": 5} (eq, ne, lt, lte, gt, gte, in, not_in). All must hold. Columns: '
)


class Rows:
    """Registers `delete_<table>` and `update_<table>`, here called `delete` and `update`."""

    def __init__(
        self,
        gate: Gate,
        engine: sa.Engine,
        table: Any,
        *,
        tenant: str | None = None,
        account: str | None = None,
        editable: Iterable[str] | None = None,
        show: Iterable[str] = (),
        hidden: Iterable[str] = (),
        deleted_at: str = "deleted_at",
        max_rows: int = 10_000,
        name: str | None = None,
    ) -> None:
        table = getattr(table, "__table__", table)
        if not isinstance(table, sa.Table):
            raise BadInput("the rows kit takes a SQLAlchemy Table, or a model class that is mapped to one")
        self._gate, self._max_rows = gate, max_rows
        self._storage = storage = Storage(engine, table)
        self._changes = changes = RowChanges(storage)
        columns = storage.columns
        self._deleted_at = marker = named(deleted_at, columns)
        if not (marker.nullable and isinstance(getattr(marker.type, "impl", marker.type), sa.DateTime)):
            raise BadInput(f"{table.name}.{deleted_at} must be a DateTime column that may be null")
        self._tenant, self._account = (named(owner, columns) if owner else None for owner in (tenant, account))
        unseen = {deleted_at, *(named(name, columns).name for name in distinct(hidden))}
        self._visible = {name: column for name, column in columns.items() if name not in unseen}
        self._show = [str(named(name, self._visible).name) for name in distinct(show)]
        fixed = {tenant, account, *storage.key_names, *changes.provenance, *changes.computed}
        free = {name: column for name, column in self._visible.items() if name not in fixed}
        self._editable = free if editable is None else {name: named(name, free) for name in distinct(editable)}

        def delete(where: dict[str, Any] | None = None) -> None:
            changes.apply(current())

        def update(where: dict[str, Any] | None = None, *, values: dict[str, Any]) -> None:
            changes.apply(current(), self._typed(values))

        how = f"{_WHERE}{', '.join(self._visible)}."
        delete.__doc__ = f"Delete rows of {table.name}. They can be restored for a time. {how}"
        update.__doc__ = f"Set `values` ({', '.join(self._editable)}) on rows of {table.name}. {how}"
        name = name or table.name
        hooks = Options(undo=changes.undo, check=changes.check, fails_cleanly=RolledBack)
        self.delete = register(
            gate, "undoable", f"delete_{name}", delete, **hooks | Options(preview=self._deletion, purge=changes.purge)
        )
        self.update = register(gate, "undoable", f"update_{name}", update, **hooks | Options(preview=self._update))

    def _deletion(self, where: dict[str, Any] | None = None) -> Effect:
        now = datetime.now(UTC)  # to the microsecond, it tells this deletion from any later one of the same row
        return self._preview("Delete", where or {}, {str(self._deleted_at.name): typed(self._deleted_at, now)})

    def _update(self, values: dict[str, Any], where: dict[str, Any] | None = None) -> Effect:
        return self._preview("Update", where or {}, self._typed(values))

    def _typed(self, values: dict[str, Any]) -> Row:
        if not values:
            raise BadInput("`values` is empty; name a column to set")
        return {name: typed(named(name, self._editable), value) for name, value in values.items()}

    def _preview(self, verb: str, where: dict[str, Any], values: Row) -> Effect:
        storage, table = self._storage, self._storage.table.name
        matching = [self._deleted_at.is_(None), *self._scope(), *conditions(where, self._visible)]
        with storage.transaction(writes=False) as connection:
            rows = storage.fetch(connection, storage.select(matching).limit(self._max_rows + 1))
            if len(rows) > self._max_rows:
                count = storage.count(connection, matching)
                raise NotDone(f"it matches {count:,} rows of {table}; one call may change at most {self._max_rows:,}")
            if not rows:
                raise NotDone(f"no row of {table} matches")
            written = storage.as_stored(connection, values)
            tenant, account = (self._sole(connection, owner, matching) for owner in (self._tenant, self._account))
        changed = [name for name in values if name in self._visible]
        shown = [
            name for name in distinct([*storage.key_names, *self._show, *where, *changed]) if name in self._visible
        ]
        sample = [{name: _brief(row[name]) for name in shown} for row in list(rows.values())[:_SAMPLE]]
        counted = f"{len(rows):,} row{'s' * (len(rows) > 1)}"
        changes = {name: (_values_of(rows, name), _brief(written[name])) for name in changed}
        # A decision is bound to `changes`, so a row that changes while the action waits has it decided again.
        changes["(rows)"] = (f"{counted}, fingerprint {short_hash(list(rows.values()))}", f"{verb.lower()}d")
        return Effect(
            summary=f"{verb} {counted} of {table}" + ("" if where else ": every row, since it has no condition"),
            targets=[self._changes.label(key) for key in rows],
            count=len(rows),
            tenant=tenant,
            account=account,
            changes=changes,
            details={"sample": sample},
            facts={"unconditional": not where},
            uncertain=not where,  # asks, however small the table
            restore=self._changes.restore_data(rows, written),
        )

    def _scope(self) -> list[Condition]:
        """Rows beyond the run's reach are never matched, so not even their number shows."""
        run = current().run
        surface = self._gate.policy.document.surfaces.get(run.surface or "")
        reach = (surface and surface.reach) or ("tenant" if run.account is None else "account")
        owners = [(self._tenant, run.tenant), (self._account if reach == "account" else None, run.account)]
        return [_belongs(column, owner) for column, owner in owners if column is not None]

    def _sole(self, connection: sa.Connection, column: Column | None, matching: list[Condition]) -> str | None:
        """The owner that all the rows share, if they do."""
        if column is None:
            return None
        owners = connection.scalars(sa.select(column).where(*matching).distinct().limit(2)).all()
        return str(owners[0]) if len(owners) == 1 and owners[0] is not None else None


def _belongs(column: Column, owner: str | None) -> Condition:
    try:
        return sa.false() if owner is None else column == typed(column, owner)
    except BadInput:  # no row can belong to an id that the column cannot hold
        return sa.false()


def _values_of(rows: dict[Key, Row], name: str) -> Any:
    found = list(dict.fromkeys(_brief(row[name]) for row in rows.values()))
    return found[0] if len(found) == 1 else listed(map(str, found))


def _brief(value: Any) -> Any:
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    return shorten(value, 200) if isinstance(value, str) else value
