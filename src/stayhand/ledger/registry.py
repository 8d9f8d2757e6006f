"""The gates that use this ledger, every policy that they have loaded, and their live workers."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from stayhand.ledger import actions, history, signatures
from stayhand.ledger.session import Row, Session, each
from stayhand.model.action import LEASE
from stayhand.model.instants import DAY
from stayhand.model.status import WAITING


class GateRow(NamedTuple):
    name: str
    policy_hash: str
    import_path: str | None  # MODULE:GATE


class WorkerRow(NamedTuple):
    holder: str
    gate: str
    tools: list[str]
    seen_at: int


def gates(session: Session) -> dict[str, GateRow]:
    return {row[0]: GateRow(*row) for row in session.query("SELECT name, policy_hash, import_path FROM {gates}")}


def current_policy(session: Session, gate: str) -> str | None:
    """The content of the gate's most recently loaded policy."""
    rows = session.query(
        "SELECT content FROM {gates} g JOIN {policies} p ON p.hash = g.policy_hash WHERE g.name = ?", (gate,)
    )
    return rows[0][0] if rows else None


def policy_content(session: Session, policy_hash: str) -> str | None:
    rows = session.query("SELECT content FROM {policies} WHERE hash = ?", (policy_hash,))
    return rows[0][0] if rows else None


def keep(session: Session, policy_hash: str, version: str | None, content: str) -> None:
    session.write(
        "INSERT INTO {policies} (hash, version, first_used_at, content) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
        (policy_hash, version, session.now, content),
    )


def register(session: Session, gate: GateRow, version: str | None, content: str) -> None:
    keep(session, gate.policy_hash, version, content)
    session.write(
        "INSERT INTO {gates} (name, policy_hash, import_path) VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE SET "
        "policy_hash = excluded.policy_hash, import_path = COALESCE(excluded.import_path, {gates}.import_path)",
        gate,
    )
    history.note(session, signatures.LOADED, signatures.Load(gate.name, version, gate.policy_hash))


def tools_seen(session: Session) -> dict[str, set[str]]:
    """By gate. Refused calls are left out, since a model may have made up the name."""
    seen: dict[str, set[str]] = {}
    for gate, tool in session.query("SELECT DISTINCT gate, tool FROM {actions} WHERE status <> 'refused'"):
        seen.setdefault(gate, set()).add(tool)
    for gate, tools in session.query("SELECT gate, tools FROM {workers}"):
        seen.setdefault(gate, set()).update(msgspec.json.decode(tools))
    return seen


def recent_names(session: Session, tenants: Iterable[str] | None, most: int) -> list[Row]:
    """The gate, tool and tenant of the newest actions, without reading their arguments."""
    where, given = ("1 = 1", []) if tenants is None else ("tenant IN (SELECT value FROM {each})", [each(tenants)])
    sql = f"SELECT gate, tool, tenant FROM {{actions}} WHERE {where} ORDER BY id DESC LIMIT ?"
    return session.query(sql, [*given, most])


def queue(session: Session, gate: str) -> dict[str, tuple[int, int]]:
    """For each waiting status: how many actions have it, and how long ago the oldest of them was called."""
    rows = session.query(
        "SELECT status, COUNT(*), MIN(created_at) FROM {actions} WHERE gate = ? "
        f"AND status IN (SELECT value FROM {{each}}) AND {actions.NOT_ROUTINE} GROUP BY status",
        (gate, each(WAITING)),
    )
    found = {status: (count, max(session.now - oldest, 0)) for status, count, oldest in rows}
    return dict.fromkeys(sorted(WAITING), (0, 0)) | found


def heartbeat(session: Session, holder: str, gate: str, tools: Iterable[str]) -> None:
    session.write(
        "INSERT INTO {workers} (holder, gate, tools, seen_at) VALUES (?, ?, ?, ?) "
        "ON CONFLICT (holder) DO UPDATE SET tools = excluded.tools, seen_at = excluded.seen_at",
        (holder, gate, each(tools), session.now),
    )


def sign_out(session: Session, holder: str) -> None:
    session.write("DELETE FROM {workers} WHERE holder = ? OR seen_at < ?", (holder, session.now - DAY))


def workers(session: Session) -> list[WorkerRow]:
    """Those heard from within one lease."""
    rows = session.query("SELECT holder, gate, tools, seen_at FROM {workers} WHERE seen_at > ?", (session.now - LEASE,))
    return [WorkerRow(holder, gate, msgspec.json.decode(tools), seen_at) for holder, gate, tools, seen_at in rows]
