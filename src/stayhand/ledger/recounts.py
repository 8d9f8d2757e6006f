"""What a recount needs of the ledger: which actions changed while it ran, and a way to count each only once."""

from collections.abc import Mapping, Set

from stayhand.ledger import meters
from stayhand.ledger.session import Session
from stayhand.model.shares import Share

RECOUNTED = "recounted"
_NEVER = 2**62
_IS_COUNTED = "SELECT 1 FROM {charges} WHERE meter = ? AND until = ? AND action_id = ?"


def changes(session: Session, gate: str, after: int, most: int) -> dict[int, str | None]:
    """The next rows of the history, each with the action that it changed, if that is one of this gate's."""
    rows = session.query(
        "SELECT seq, (SELECT a.id FROM {actions} a WHERE a.id = h.action_id AND a.gate = ? AND h.event <> ?) "
        "FROM {history} h WHERE seq > ? ORDER BY seq LIMIT ?",
        (gate, RECOUNTED, after, most),
    )
    return dict(rows)


def count_once(session: Session, held: Mapping[str, Set[Share]]) -> None:
    """Add shares that their actions, given by id, do not know of. A share's row shows that it has been added.

    So one with no window gets a row too, which is never swept.
    """
    now = session.now
    wanted = {
        (share.meter, share.until or _NEVER, action_id): share.amount
        for action_id, shares in held.items()
        for share in shares
        if share.until is None or share.until > now
    }
    for key in wanted:
        session.expect(_IS_COUNTED, key)
    missing: dict[str, list[Share]] = {}
    for (meter, until, action_id), amount in wanted.items():
        if not session.query(_IS_COUNTED, (meter, until, action_id)):
            missing.setdefault(action_id, []).append(Share(meter, amount, False, until))
    meters.usage(session, {share.meter for shares in missing.values() for share in shares})  # in one round trip
    for action_id, taken in missing.items():
        meters.move(session, action_id, [], taken)
