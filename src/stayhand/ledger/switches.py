"""Stops and halts."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from stayhand.ledger import history, migrations
from stayhand.ledger.session import Session
from stayhand.model.action import short_hash
from stayhand.model.run import Run
from stayhand.model.switch import Switch
from stayhand.model.values import encode

_decode = msgspec.json.Decoder(Switch).decode


class Conditions(NamedTuple):
    """What holds for one tool in one run, right now."""

    stop: Switch | None
    halt: Switch | None
    policy_hash: str | None  # of the gate's most recently loaded policy


def conditions(session: Session, gate: str, tool: str, run: Run) -> Conditions:
    rows = session.query(
        "SELECT scope, body FROM {switches} WHERE scope = '' "
        "UNION ALL SELECT scope, body FROM {switches} WHERE scope = ? "
        "UNION ALL SELECT scope, body FROM {switches} WHERE scope = ? "
        "UNION ALL SELECT NULL, policy_hash FROM {gates} WHERE name = ? "
        "UNION ALL SELECT 'newer', '' FROM {format} WHERE version > ?",
        (_scope(run.tenant, None), _scope(run.tenant, run.id), gate, len(migrations.MIGRATIONS)),
    )
    stop = halt = policy_hash = None
    for scope, body in rows:
        if scope == "newer":  # a later release has migrated it since this process started
            migrations.version(session)
        elif scope is None:
            policy_hash = body
        elif (switch := _decode(body)).covers(gate, tool, run.tenant, run.id):
            stop, halt = (switch, halt) if switch.kind == "stop" else (stop, switch)
    return Conditions(stop, halt, policy_hash)


def engaged(session: Session) -> list[Switch]:
    return sorted((_decode(body) for (body,) in session.query("SELECT body FROM {switches}")), key=lambda s: s.at)


def engage(session: Session, switch: Switch, via: str | None = None) -> bool:
    """False if it was already on."""
    switch = replace(switch, at=session.now)
    new = session.query(
        "INSERT INTO {switches} (scope, id, body) VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1",
        (*_key(switch), encode(switch).decode()),
    )
    if new:
        history.note(session, "stopped" if switch.kind == "stop" else "halted", switch, by=switch.by, via=via)
    return bool(new)


def lift(session: Session, switch: Switch, by: str, via: str) -> None:
    session.write("DELETE FROM {switches} WHERE scope = ? AND id = ?", _key(switch))
    history.note(session, "resumed", switch, by=by, via=via)


def _scope(tenant: str | None, run: str | None) -> str:
    """Keeps other tenants' and runs' switches out of a call's way."""
    return "" if tenant is None else f"{tenant}\n{run or ''}"


def _key(switch: Switch) -> tuple[str, str]:
    return _scope(switch.tenant, switch.run), short_hash(switch.kind, switch.gate, switch.tool, switch.drill)
