"""What a chat service needs remembered: where each action was posted, and which deliveries were acted on."""

from stayhand.ledger.session import Session
from stayhand.model.action import short_hash
from stayhand.model.instants import HOUR

_RECEIPT = "receipt"


def remember(session: Session, action_id: str, destination: str, reference: str) -> None:
    session.write(
        "INSERT INTO {posts} (action_id, destination, reference) VALUES (?, ?, ?) "
        "ON CONFLICT (action_id, destination) DO UPDATE SET reference = excluded.reference",
        (action_id, destination, reference),
    )


def of_action(session: Session, action_id: str) -> dict[str, str]:
    """Each destination's reference to its message."""
    return dict(session.query("SELECT destination, reference FROM {posts} WHERE action_id = ?", (action_id,)))


def has_receipt(session: Session, delivery: str) -> bool:
    return bool(session.query("SELECT 1 FROM {tokens} WHERE hash = ?", (short_hash(_RECEIPT, delivery),)))


def keep_receipt(session: Session, delivery: str) -> None:
    """For far longer than a signature stays valid."""
    session.write(
        "DELETE FROM {tokens} WHERE subject = '' AND purpose = ? AND expires_at <= ?", (_RECEIPT, session.now)
    )
    session.write(
        "INSERT INTO {tokens} (hash, purpose, subject, created_at, expires_at) VALUES (?, ?, '', ?, ?) "
        "ON CONFLICT DO NOTHING",
        (short_hash(_RECEIPT, delivery), _RECEIPT, session.now, session.now + HOUR),
    )
