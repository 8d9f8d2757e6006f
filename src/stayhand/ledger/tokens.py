"""Bearer tokens: sign-ins, API keys and emailed links. Only their hashes are stored."""

import secrets
from typing import NamedTuple

from stayhand.ledger.session import Session
from stayhand.model.action import digest_of


class Token(NamedTuple):
    hash: str
    purpose: str
    subject: str  # a person's name, or an action's id
    label: str | None
    created_at: int
    expires_at: int | None


_COLUMNS = ", ".join(Token._fields)


def issue(session: Session, purpose: str, subject: str, expires_at: int | None, label: str | None = None) -> str:
    secret = secrets.token_urlsafe(32)
    session.write("DELETE FROM {tokens} WHERE subject = ? AND expires_at <= ?", (subject, session.now))
    session.write(
        f"INSERT INTO {{tokens}} ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)",
        (_hash(secret), purpose, subject, label, session.now, expires_at),
    )
    return secret


def find(session: Session, purpose: str, secret: str) -> Token | None:
    rows = session.query(
        f"SELECT {_COLUMNS} FROM {{tokens}} WHERE hash = ? AND purpose = ? AND (expires_at IS NULL OR expires_at > ?)",
        (_hash(secret), purpose, session.now),
    )
    return Token(*rows[0]) if rows else None


def held_by(session: Session, purpose: str, subject: str) -> list[Token]:
    sql = f"SELECT {_COLUMNS} FROM {{tokens}} WHERE subject = ? AND purpose = ? ORDER BY created_at"
    return [Token(*row) for row in session.query(sql, (subject, purpose))]


def revoke(session: Session, token: Token) -> bool:
    """True for only one of several who try at once, which is what makes a token single-use."""
    return bool(session.query("DELETE FROM {tokens} WHERE hash = ? RETURNING 1", (token.hash,)))


def revoke_all(session: Session, purpose: str, subject: str) -> None:
    session.write("DELETE FROM {tokens} WHERE subject = ? AND purpose = ?", (subject, purpose))


def _hash(secret: str) -> str:
    return digest_of(secret.encode(errors="replace"))
