"""The append-only history. Each row is written in the transaction of the change that it records."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from stayhand.ledger.session import Session, each
from stayhand.model.action import Action
from stayhand.model.values import encode

TOO_LATE = "undo_too_late"


class Event(NamedTuple):
    seq: int
    at: int
    action_id: str | None
    version: int | None  # set where `detail` is the action's whole state
    event: str
    actor: str | None
    via: str | None
    digest: str | None
    link: int | None  # its place in the hash chain, once sealed
    detail_hash: str | None
    hash: str | None
    detail: str | None  # JSON; none once erased


COLUMNS = ", ".join(Event._fields)
_INSERT = (
    "INSERT INTO {history} (at, action_id, version, event, actor, via, digest, detail) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
)


def record(session: Session, event: str, action: Action, state: str, by: str | None, via: str | None) -> None:
    session.write(_INSERT, (session.now, action.id, action.version, event, by, via, action.digest, state))


def note(
    session: Session,
    event: str,
    detail: Any,
    *,
    action_id: str | None = None,
    by: str | None = None,
    via: str | None = None,
) -> None:
    """Something that changed no action's state: a stop, a policy, a card being opened."""
    session.write(_INSERT, (session.now, action_id, None, event, by, via, None, encode(detail).decode()))


def of_actions(session: Session, ids: list[str]) -> list[Event]:
    columns = ", ".join(f"h.{name}" for name in Event._fields)
    sql = f"SELECT {columns} FROM {{each}} e JOIN {{history}} h ON h.action_id = e.value ORDER BY h.seq"
    return [Event(*row) for row in session.query(sql, (each(ids),))]


def between(session: Session, first: int, last: int) -> list[Event]:
    """The events of no one action, such as stops, between two rows."""
    sql = f"SELECT {COLUMNS} FROM {{history}} WHERE action_id IS NULL AND seq BETWEEN ? AND ? ORDER BY seq"
    return [Event(*row) for row in session.query(sql, (first, last))]


def chain(session: Session) -> Iterator[Event]:
    """Every sealed row, in the chain's order."""
    after = (-(2**62), 0)
    later = "link IS NOT NULL AND (link, seq) > (?, ?)"
    sql = f"SELECT {COLUMNS} FROM {{history}} WHERE {later} ORDER BY link, seq LIMIT 1000"
    while page := [Event(*row) for row in session.query(sql, after)]:
        yield from page
        after = (page[-1].link or 0, page[-1].seq)


def blank(session: Session, ids: list[str]) -> None:
    """Drop what these actions' sealed rows say. Their hashes keep the chain whole."""
    session.write(
        "UPDATE {history} SET detail = NULL WHERE link IS NOT NULL AND action_id IN (SELECT value FROM {each})",
        (each(ids),),
    )
