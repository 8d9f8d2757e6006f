"""Who signed which policy, and which gates have loaded it.

Both are read from the history itself, so there is no second copy that the audit chain does not cover.
"""

from typing import NamedTuple, TypeVar

import msgspec

from stayhand.ledger import history
from stayhand.ledger.session import Session

SIGNED, LOADED, WAITING = "policy_signed", "policy_loaded", "policy_waiting"

T = TypeVar("T")


class Signature(msgspec.Struct, frozen=True):
    hash: str
    version: str | None
    group: str
    by: str


class Load(msgspec.Struct, frozen=True):
    gate: str
    version: str | None
    hash: str


class Loads(NamedTuple):
    in_force: list[Load]  # now, or at some time
    waiting: list[Load]  # could not take effect when they were first loaded


def add(session: Session, signature: Signature, via: str) -> None:
    history.note(session, SIGNED, signature, by=signature.by, via=via)


def on(session: Session, policy_hash: str) -> list[Signature]:
    return [signature for signature in _noted(session, SIGNED, Signature) if signature.hash == policy_hash]


def loads(session: Session) -> Loads:
    return Loads(_noted(session, LOADED, Load), _noted(session, WAITING, Load))


def note_waiting(session: Session, load: Load) -> None:
    history.note(session, WAITING, load)


def _noted(session: Session, event: str, shape: type[T]) -> list[T]:
    rows = session.query("SELECT DISTINCT detail FROM {history} WHERE action_id IS NULL AND event = ?", (event,))
    return [msgspec.json.decode(detail, type=shape) for (detail,) in rows]
