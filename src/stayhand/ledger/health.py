"""Questions about a ledger as a whole. Some read a whole table, so none belongs on a call's path."""

from typing import Literal

import msgspec

from stayhand.ledger import registry
from stayhand.ledger.session import Session


def unsealed(session: Session) -> tuple[int, int | None]:
    """How many history rows are not yet in the chain, and when the oldest was written."""
    ((count, oldest),) = session.query("SELECT COUNT(*), MIN(at) FROM {history} WHERE link IS NULL")
    return count, oldest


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
