"""The outbox's second stage: one row for each message and destination, until it is sent or given up."""

from collections.abc import Iterable
from typing import NamedTuple

from stayhand.ledger import outbox
from stayhand.ledger.outbox import Message
from stayhand.ledger.session import Row, Session, each
from stayhand.model.instants import MINUTE

UNROUTED = "news, linked"
"""News whose link has been queued by a process with no `notify`. It is left for one that has."""
_QUEUED, _GIVEN_UP = "delivery", "undelivered"
_SENDING_FOR = 2 * MINUTE
_GATES = "gate IN (SELECT value FROM {each})"


class Delivery(NamedTuple):
    seq: int
    gate: str
    action_id: str | None
    destination: str  # its name, which holds no secret
    created_at: int
    due_at: int
    attempts: int
    error: str | None
    event: str
    text: str


_COLUMNS = "seq, gate, action_id, destination, created_at, due_at, attempts, error, text"


def unrouted(session: Session, topic: str, gates: list[str], limit: int) -> list[Message]:
    sql = (
        f"SELECT {', '.join(Message._fields)} FROM {{outbox}} WHERE {_GATES} AND topic = ? AND attempts = 0 "
        "ORDER BY due_at, seq LIMIT ?"
    )
    return [Message(*row) for row in session.query(sql, (each(gates), topic, limit))]


def count_unrouted(session: Session, earliest: int, latest: int) -> int:
    sql = "SELECT COUNT(*) FROM {outbox} WHERE topic IN (?, ?, ?) AND attempts = 0 AND created_at BETWEEN ? AND ?"
    return int(session.query(sql, (outbox.PAGE, outbox.NEWS, UNROUTED, earliest, latest))[0][0])


def take(session: Session, topic: str, message: Message, *, leave_as: str | None = None) -> bool:
    """True for one host only. A page stays, for `doctor` and so that it is not repeated."""
    where = "WHERE seq = ? AND topic = ? AND attempts = 0 AND created_at = ? RETURNING 1"
    which = (message.seq, topic, message.created_at)
    if leave_as:
        return bool(session.query(f"UPDATE {{outbox}} SET topic = ? {where}", (leave_as, *which)))
    change = "UPDATE {outbox} SET attempts = 1" if topic == outbox.PAGE else "DELETE FROM {outbox}"
    return bool(session.query(f"{change} {where}", which))


def add(session: Session, gate: str, action_id: str | None, destination: str, event: str, text: str, at: int) -> None:
    session.write(
        "INSERT INTO {outbox} (gate, topic, action_id, destination, text, created_at, due_at, attempts) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, 0)",
        (gate, _QUEUED, action_id, destination, f"{event} {text}", at, session.now),
    )


def destinations_due(session: Session, gates: list[str]) -> list[str]:
    sql = f"SELECT DISTINCT destination FROM {{outbox}} WHERE {_GATES} AND topic = ? AND due_at <= ?"
    return [destination for (destination,) in session.query(sql, (each(gates), _QUEUED, session.now))]


def claim(session: Session, gates: list[str], destination: str, retries_due_by: int | None) -> Delivery | None:
    """The next for this destination, pages first. If its sender dies, it falls due again."""
    rows = session.query(
        f"SELECT {_COLUMNS} FROM {{outbox}} WHERE {_GATES} AND topic = ? AND due_at <= ? AND destination = ? "
        "AND (attempts = 0 OR due_at <= ?) ORDER BY SUBSTR(text, 1, 5) = 'page ' DESC, due_at, seq LIMIT 20",
        (each(gates), _QUEUED, session.now, destination, retries_due_by or session.now),
    )
    for delivery in map(_decode, rows):
        if session.query(
            f"UPDATE {{outbox}} SET due_at = ?, attempts = attempts + 1 {_UNTOUCHED} AND due_at = ? RETURNING 1",
            (session.now + _SENDING_FOR, *_which(delivery), delivery.due_at),
        ):
            return delivery._replace(attempts=delivery.attempts + 1)
    return None


def remove(session: Session, delivery: Delivery) -> None:
    session.write(f"DELETE FROM {{outbox}} {_UNTOUCHED}", _which(delivery))


def retry_at(session: Session, delivery: Delivery, due_at: int, error: str) -> None:
    session.write(f"UPDATE {{outbox}} SET due_at = ?, error = ? {_UNTOUCHED}", (due_at, error, *_which(delivery)))


def put_off(session: Session, gates: list[str], destination: str, until: int) -> None:
    """All that waits for a destination which has asked for a rest."""
    sql = f"UPDATE {{outbox}} SET due_at = ? WHERE {_GATES} AND topic = ? AND due_at < ? AND destination = ?"
    session.write(sql, (until, each(gates), _QUEUED, until, destination))


def give_up(session: Session, delivery: Delivery, error: str) -> None:
    sql = f"UPDATE {{outbox}} SET topic = ?, due_at = ?, error = ? {_UNTOUCHED}"
    session.write(sql, (_GIVEN_UP, session.now, error, *_which(delivery)))


def queued(session: Session) -> list[Delivery]:
    return _listed(session, _QUEUED, 0)


def given_up(session: Session, since: int) -> list[Delivery]:
    return _listed(session, _GIVEN_UP, since)


def drop_old(session: Session, gates: Iterable[str]) -> None:
    for gate in gates:
        for topic in (UNROUTED, _QUEUED, _GIVEN_UP):
            outbox.drop_old(session, topic, gate)


# A sender that outlasted its claim must not touch a row that another has taken, or a new one with its number.
_UNTOUCHED = "WHERE seq = ? AND topic = ? AND destination = ? AND created_at = ? AND attempts = ?"


def _which(delivery: Delivery) -> tuple[int, str, str, int, int]:
    return delivery.seq, _QUEUED, delivery.destination, delivery.created_at, delivery.attempts


def _listed(session: Session, topic: str, since: int) -> list[Delivery]:
    sql = f"SELECT {_COLUMNS} FROM {{outbox}} WHERE topic = ? AND due_at >= ? ORDER BY seq LIMIT 10000"
    return [_decode(row) for row in session.query(sql, (topic, since))]


def _decode(row: Row) -> Delivery:
    event, _, text = row[-1].partition(" ")
    return Delivery._make((*row[:-1], event, text))
