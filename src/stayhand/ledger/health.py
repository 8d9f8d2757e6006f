"""Questions about a ledger as a whole. Some read a whole table, so none belongs on a call's path."""

from typing import Literal

import msgspec

from stayhand.ledger import registry
from stayhand.ledger.session import Session
from stayhand.model.switch import Switch


def unsealed(session: Session) -> tuple[int, int | None]:
    """How many history rows are not yet in the chain, and when the oldest was written."""
    ((count, oldest),) = session.query("SELECT COUNT(*), MIN(at) FROM {history} WHERE {unsealed}")
    return count, oldest


def last_event(session: Session) -> int:
    """Only while every other writer is excluded is no earlier row still to come."""
    return int(session.query("SELECT COALESCE(MAX(seq), 0) FROM {history}")[0][0])


def below_all_changed(session: Session, since: int) -> str | None:
    """An id below that of every action with history since then, found without reading the older history."""
    # With `|| ''` no planner is tempted by the index of ids, which it would have to read from the start.
    ((oldest,),) = session.query(
        "SELECT MIN(action_id || '') FROM {history} WHERE seq > "
        "COALESCE((SELECT seq FROM {history} WHERE at < ? ORDER BY seq DESC LIMIT 1), 0)",
        (since,),
    )
    return None if oldest is None else str(oldest)[:-1]


def actions_with(session: Session, event: str, after: int) -> list[str]:
    sql = "SELECT action_id FROM {history} WHERE seq > ? AND event = ? AND action_id IS NOT NULL"
    return [action_id for (action_id,) in session.query(sql, (after, event))]


def drill_stops(session: Session) -> list[Switch]:
    """Workers ask often, so the other switches, of which there may be thousands, are not decoded."""
    rows = session.query("SELECT body FROM {switches} WHERE body LIKE ?", ('%"drill":%',))
    return [switch for (body,) in rows if (switch := msgspec.json.decode(body, type=Switch)).drill]


def signed_in(session: Session) -> set[str]:
    """The workers that have not signed out, however long they have been silent."""
    return {holder for (holder,) in session.query("SELECT holder FROM {workers}")}


def names(session: Session, column: Literal["tool", "tenant"], gate: str | None) -> set[str]:
    """Every tool or tenant that the ledger has seen, on one gate or on any."""
    where, parameters = ("WHERE gate = ?", (gate,)) if gate else ("", ())
    found = {name for (name,) in session.query(f"SELECT DISTINCT {column} FROM {{actions}} {where}", parameters)}
    if column == "tool":  # a read, or a tool that has not been called yet, has no action
        for (tools,) in session.query(f"SELECT DISTINCT tools FROM {{workers}} {where}", parameters):
            found.update(msgspec.json.decode(tools))
        for name in [gate] if gate else registry.gates(session):
            found.update(msgspec.json.decode(registry.current_policy(session, name) or "{}").get("tools") or ())
    return found


def has_action(session: Session, gate: str | None, tool: str | None, tenant: str | None) -> bool:
    """Ends at the first match, where `names` reads every row."""
    tests = {column: value for column, value in {"gate": gate, "tool": tool, "tenant": tenant}.items() if value}
    where = " AND ".join(f"{column} = ?" for column in tests) or "1 = 1"
    return bool(session.query(f"SELECT 1 FROM {{actions}} WHERE {where} LIMIT 1", list(tests.values())))
