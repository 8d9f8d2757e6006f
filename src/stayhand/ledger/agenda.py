"""What has fallen due, and what time has run out on."""

from collections.abc import Iterable
from typing import NamedTuple

from stayhand.ledger.session import Session, each
from stayhand.model.action import LEASE
from stayhand.model.status import WAITING


class Item(NamedTuple):
    id: str
    tool: str
    tenant: str
    version: int
    holder: str | None


_COLUMNS = ", ".join(Item._fields)


def due(session: Session, gate: str, holder: str, tools: Iterable[str], skip: Iterable[str], limit: int) -> list[Item]:
    """Work for a gate that has these tools. A waiting action with a holder needs that holder's objects."""
    rows = session.query(
        f"SELECT {_COLUMNS} FROM {{actions}} WHERE gate = ? AND due_at <= ? "
        "AND tool IN (SELECT value FROM {each}) AND id NOT IN (SELECT value FROM {each}) "
        "AND (holder IS NULL OR holder = ? OR status NOT IN (SELECT value FROM {each})) ORDER BY due_at, id LIMIT ?",
        (gate, session.now, each(tools), each(skip), holder, each(WAITING), limit),
    )
    return [Item(*row) for row in rows]


def anything_due(session: Session, gate: str) -> bool:
    return bool(session.query("SELECT 1 FROM {actions} WHERE gate = ? AND due_at <= ? LIMIT 1", (gate, session.now)))


def lapsing(session: Session, gate: str) -> list[tuple[Item, bool]]:
    """What has run out of time (true), and what is under a lease that has not (false)."""
    rows = session.query(
        f"SELECT {_COLUMNS}, lapse_at FROM {{actions}} WHERE gate = ? AND lapse_at <= ? "
        "AND (lapse_at <= ? OR status NOT IN (SELECT value FROM {each})) ORDER BY lapse_at",
        (gate, session.now + LEASE, session.now, each(WAITING)),
    )
    return [(Item(*row[:-1]), row[-1] <= session.now) for row in rows]


def purgeable(session: Session, gate: str) -> list[Item]:
    """Soft deletions whose restore window has closed."""
    sql = f"SELECT {_COLUMNS} FROM {{actions}} WHERE gate = ? AND purge_at <= ? ORDER BY purge_at, id"
    return [Item(*row) for row in session.query(sql, (gate, session.now))]


def statuses(session: Session, ids: Iterable[str]) -> dict[str, str]:
    sql = "SELECT a.id, a.status FROM {each} e JOIN {actions} a ON a.id = e.value"
    return {action_id: status for action_id, status in session.query(sql, (each(ids),))}  # noqa: C416
