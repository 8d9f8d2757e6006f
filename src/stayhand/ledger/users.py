"""The people whom `stayhand users` manages. Names are kept in lower case, since approvals ignore case."""

from typing import NamedTuple

import msgspec

from stayhand.ledger.session import Session, each

LOCK = "users"
REMOVED = "removed"
"""In place of a role. The row stays, so that it also bars someone whom the settings still list."""


class User(NamedTuple):
    name: str
    password_hash: str | None
    role: str
    tenants: list[str] | None  # none: every tenant


_SELECT = "SELECT name, password_hash, role, tenants FROM {users}"


def get(session: Session, name: str) -> User | None:
    rows = session.query(f"{_SELECT} WHERE name = ?", (name.lower(),)) if name.isprintable() else []
    return _decode(*rows[0]) if rows else None


def everyone(session: Session) -> list[User]:
    return [_decode(*row) for row in session.query(f"{_SELECT} ORDER BY name")]


def save(session: Session, user: User) -> None:
    tenants = None if user.tenants is None else each(user.tenants)
    session.write(
        "INSERT INTO {users} (name, password_hash, role, tenants, created_at) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (name) DO UPDATE"
        " SET password_hash = excluded.password_hash, role = excluded.role, tenants = excluded.tenants",
        (user.name.lower(), user.password_hash, user.role, tenants, session.now),
    )


def _decode(name: str, password_hash: str | None, role: str, tenants: str | None) -> User:
    return User(name, password_hash, role, msgspec.json.decode(tenants or "null"))
