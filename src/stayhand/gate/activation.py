"""Telling the ledger which policy a gate has loaded, once it is signed and its new limits have been counted."""

import shlex
from functools import partial

from stayhand.gate.recount import Recount
from stayhand.ledger import registry, signatures
from stayhand.ledger.registry import GateRow
from stayhand.ledger.session import EVERYTHING, Session
from stayhand.ledger.signatures import Load
from stayhand.ledger.store import Ledger
from stayhand.oversight import signing
from stayhand.policy.rules import Policy


def activate(ledger: Ledger, gate: str, policy: Policy, import_path: str | None, *, live: bool = True) -> str | None:
    """Gives the reason if the policy may not govern live calls yet. The gate's earlier policy then stays in force."""
    row, load = GateRow(gate, policy.hash, import_path), Load(gate, policy.version, policy.hash)
    known = ledger.read(registry.gates).get(gate)
    if known and known.policy_hash == policy.hash and import_path in (None, known.import_path):
        return None
    store = "" if ledger.is_default else f" --store {shlex.quote(ledger.driver.name)}"

    def objection(session: Session) -> str | None:
        return signing.objection(session, gate, policy, store) if live else None

    def is_noted(session: Session) -> bool:
        return load in signatures.loads(session).waiting

    def switch(recount: Recount, session: Session) -> Recount | str | None:
        if why := objection(session):
            if not is_noted(session):  # kept, so that it can be read and signed by its hash
                registry.keep(session, policy.hash, policy.version, policy.content)
                signatures.note_waiting(session, load)
            return why
        if unfinished := recount.catch_up(session):
            return unfinished
        registry.register(session, row, policy.version, policy.content)
        return None

    # A gate that waits asks at every call, and must not shut out all other writers each time.
    if live and (still_waiting := ledger.read(lambda session: is_noted(session) and objection(session))):
        return still_waiting
    step: Recount | str | None = Recount(gate, policy)
    while isinstance(step, Recount):
        step.prepare(ledger)
        step = ledger.transact(EVERYTHING, partial(switch, step))
    return step
