"""Counts of the refusals that people are told of, by gate and code. Each is one row of the outbox, until it ends."""

from typing import NamedTuple

from stayhand.ledger.session import Session, each

LOCK = "refusal counts"
"""Held while one is changed, so that several hosts keep one count."""
_TOPIC = "refusals"
_ENDED = "WHERE gate IN (SELECT value FROM {each}) AND topic = ? AND due_at <= ?"


class Tally(NamedTuple):
    gate: str
    code: str
    since: int
    refusals: int


def count(session: Session, gate: str, code: str, at: int, lasting: int) -> int:
    """Add one to the open count, or open one. Gives the new total."""
    if counted := session.query(
        "UPDATE {outbox} SET attempts = attempts + 1 WHERE gate = ? AND topic = ? AND due_at > ? AND text = ? "
        "RETURNING attempts",
        (gate, _TOPIC, session.now, code),
    ):
        return int(counted[0][0])
    session.write(
        "INSERT INTO {outbox} (gate, topic, text, created_at, due_at, attempts) VALUES (?, ?, ?, ?, ?, 1)",
        (gate, _TOPIC, code, at, session.now + lasting),
    )
    return 1


def any_ended(session: Session, gates: list[str]) -> bool:
    return bool(session.query(f"SELECT 1 FROM {{outbox}} {_ENDED} LIMIT 1", (each(gates), _TOPIC, session.now)))


def take_ended(session: Session, gates: list[str]) -> list[Tally]:
    sql = f"DELETE FROM {{outbox}} {_ENDED} RETURNING gate, text, created_at, attempts"
    return [Tally(*row) for row in session.query(sql, (each(gates), _TOPIC, session.now))]
