"""Messages that a transition queued, in its own transaction, for someone to deliver."""

import logging
from typing import NamedTuple

from stayhand.ledger.session import Session
from stayhand.model.action import LEASE
from stayhand.model.instants import DAY, HOUR, SECOND
from stayhand.model.text import visible

PAGE = "page"
"""Something needs a person now."""
SETTLED = "settled"
"""For `on_settled`."""
NEWS = "news"
"""An action has entered a status that someone may want to hear of. The text is that status."""

KEPT_FOR = 7 * DAY
_log = logging.getLogger("stayhand")


class Message(NamedTuple):
    seq: int
    gate: str
    action_id: str | None
    text: str
    created_at: int
    attempts: int


_COLUMNS = ", ".join(Message._fields)


def queue(session: Session, topic: str, gate: str, action_id: str | None, text: str = "") -> None:
    session.write(
        "INSERT INTO {outbox} (gate, topic, action_id, text, created_at, due_at, attempts) "
        "VALUES (?, ?, ?, ?, ?, ?, 0)",
        (gate, topic, action_id, text, session.now, session.now),
    )


def page(session: Session, gate: str, action_id: str | None, text: str, *, once_within: int = 0) -> None:
    """`text` must hold no personal data: it leaves the ledger, and `erase` cannot reach it."""
    if once_within and session.query(
        "SELECT 1 FROM {outbox} WHERE gate = ? AND topic = ? AND text = ? AND created_at > ? LIMIT 1",
        (gate, PAGE, text, session.now - once_within),
    ):
        return
    queue(session, PAGE, gate, action_id, text)
    session.after_commit.append(lambda: _log.warning("stayhand: %s", visible(text)))


def due(session: Session, topic: str, gate: str, limit: int) -> list[Message]:
    sql = f"SELECT {_COLUMNS} FROM {{outbox}} WHERE gate = ? AND topic = ? AND due_at <= ? ORDER BY due_at LIMIT ?"
    return [Message(*row) for row in session.query(sql, (gate, topic, session.now, limit))]


def pending(session: Session, topic: str) -> list[Message]:
    sql = f"SELECT {_COLUMNS} FROM {{outbox}} WHERE topic = ? ORDER BY seq DESC LIMIT 1000"
    return [Message(*row) for row in session.query(sql, (topic,))]


def claim(session: Session, message: Message) -> bool:
    """One host wins. If it dies before `delivered`, the message falls due again."""
    return bool(
        session.query(
            "UPDATE {outbox} SET due_at = ?, attempts = attempts + 1 WHERE seq = ? AND attempts = ? RETURNING 1",
            (session.now + LEASE, message.seq, message.attempts),
        )
    )


def renew(session: Session, seqs: list[int]) -> None:
    session.write_many("UPDATE {outbox} SET due_at = ? WHERE seq = ?", [(session.now + LEASE, n) for n in seqs])


def delivered(session: Session, message: Message) -> None:
    session.write("DELETE FROM {outbox} WHERE seq = ?", (message.seq,))


def retry_later(session: Session, message: Message) -> None:
    wait = min(SECOND << min(message.attempts, 20), HOUR)
    session.write("UPDATE {outbox} SET due_at = ? WHERE seq = ?", (session.now + wait, message.seq))


def drop_old(session: Session, topic: str, gate: str) -> None:
    """Those that nothing has tried to deliver for a long time."""
    sql = "DELETE FROM {outbox} WHERE gate = ? AND topic = ? AND due_at < ?"
    session.write(sql, (gate, topic, session.now - KEPT_FOR))
