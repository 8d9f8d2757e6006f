"""Telling the ledger which policy a gate has loaded, and making its new limits count what came before."""

import shlex

from stayhand.ledger import actions, meters, registry, signatures
from stayhand.ledger.registry import GateRow
from stayhand.ledger.session import EVERYTHING, Session
from stayhand.ledger.signatures import Load
from stayhand.ledger.store import Ledger
from stayhand.model.shares import shares
from stayhand.model.status import OPEN, RAN
from stayhand.oversight import signing
from stayhand.policy.loading import stored_policy
from stayhand.policy.recounting import charges_under, windows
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

    def switch(session: Session) -> str | None:
        if not (why := objection(session)):
            _switch_to(session, row, policy)
        elif not is_noted(session):  # kept, so that it can be read and signed by its hash
            registry.keep(session, policy.hash, policy.version, policy.content)
            signatures.note_waiting(session, load)
        return why

    # A gate that waits asks at every call, and must not shut out all other writers each time.
    still_waiting = live and ledger.read(lambda session: is_noted(session) and objection(session))
    return still_waiting or ledger.transact(EVERYTHING, switch)


def _switch_to(session: Session, row: GateRow, policy: Policy) -> None:
    previous = registry.current_policy(session, row.name)
    registry.register(session, row, policy.version, policy.content)
    if previous is not None:
        kept = windows(stored_policy(previous), row.name)
        if new := {prefix: length for prefix, length in windows(policy, row.name).items() if prefix not in kept}:
            _recount(session, row.name, policy, new)


def _recount(session: Session, gate: str, policy: Policy, new: dict[str, int | None]) -> None:
    prefixes, lengths = tuple(new), [length for length in new.values() if length is not None]
    for prefix in prefixes:
        meters.clear(session, prefix)
    since = session.now - max(lengths) if len(lengths) == len(new) else None
    for action in actions.scan(session, statuses=RAN - OPEN, changed_since=since, equal={"gate": gate}):
        counted = action.but(charges=tuple(charges_under(policy, action.call, action.decision, new)))
        current = [share for share in shares(counted) if share.until is None or share.until > session.now]
        meters.move(session, action.id, [], current)
    # An open action may yet give its share back, so it has to know what it holds.
    for action in actions.scan(session, statuses=OPEN, equal={"gate": gate}):
        others = tuple(charge for charge in action.charges if not charge.meter.startswith(prefixes))
        charges = (*others, *charges_under(policy, action.call, action.decision, new))
        if charges != others or others != action.charges:
            actions.save(session, action.but(charges=others), action.but(charges=charges), event="recounted")
