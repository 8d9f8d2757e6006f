"""The gates that one program has had under its default names.

Nothing tells a rotated key from a second account. To go on as the old gate could spend one account's approval on the
other, and to begin afresh would drop its stop, its limits and its work. So where that matters, a person chooses.
"""

import re
import shlex

import msgspec

from stayhand.gate.gate import Gate
from stayhand.ledger import actions, registry, switches
from stayhand.ledger.session import Session
from stayhand.mcp.declared_origin import ORIGIN, Origin
from stayhand.model.action import Action
from stayhand.model.errors import BadInput
from stayhand.model.shares import shares
from stayhand.model.status import OPEN
from stayhand.model.values import unpack
from stayhand.policy.recounting import windows

_DEFAULT_NAME = re.compile(r"(?P<program>.*-[0-9a-f]{6})-(?P<folder>[0-9a-f]{4})-[0-9a-f]{8}")


def refuse_a_fresh_start(gate: Gate) -> None:
    """For a gate with its default name. Raises if a namesake holds something that this gate would not honour."""
    if at_stake := gate.ledger.read(lambda session: _at_stake(session, gate)):
        choices = [f"--name {shlex.quote(name)}, which has {what}" for name, what in at_stake.items()]
        raise BadInput(
            "the proxy has not started: this server has run with other environment variables, or another key, folder "
            "or version. Name it once, after `mcp` in the command that starts the proxy, and no change will ask again. "
            f"If it is the same server and account, add {'; or '.join(choices)}. "
            f"If it is another, add --name {shlex.quote(gate.name)}, or a name of your own"
        )


def _at_stake(session: Session, gate: Gate) -> dict[str, str]:
    ours, found = _DEFAULT_NAME.fullmatch(gate.name), {}
    switched = {switch.gate: f"a {switch.kind} in force" for switch in switches.engaged(session) if switch.gate}
    for name in sorted({*registry.gates(session), *switched} - {gate.name}):
        if ours and (theirs := _DEFAULT_NAME.fullmatch(name)) and theirs["program"] == ours["program"]:
            # Another folder's work is not stranded: a proxy there takes it up. One client entry may serve many folders.
            replaced = theirs["folder"] == ours["folder"]
            if what := switched.get(name) or _held(session, name, tuple(windows(gate.policy, name)), replaced):
                found[name] = what
    return found


def _held(session: Session, gate: str, limits: tuple[str, ...], replaced: bool) -> str | None:
    for action in actions.scan(session, equal={"gate": gate}) if limits or replaced else ():
        counts = [share.meter for share in shares(action) if share.until is None or share.until > session.now]
        if replaced and action.status in OPEN:
            return "actions that wait, run or are in doubt"
        if any(meter.startswith(limits) for meter in counts):
            return "calls that count against a limit"
        if replaced and _undo_needs_server(action, session.now):
            return "actions that it can still undo"
        if replaced and counts:
            return "calls that count against a run's budget"
    return None


def _undo_needs_server(action: Action, now: int) -> bool:
    if action.status not in ("done", "undo_failed") or (action.undo_until or 0) <= now:
        return False
    restore = unpack(action.restore)
    return isinstance(restore, dict) and ORIGIN in restore and msgspec.convert(restore[ORIGIN], Origin).needs_server
