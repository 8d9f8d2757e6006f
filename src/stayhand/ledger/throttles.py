"""Counts of failed sign-ins, shared by every console on the ledger."""

from collections.abc import Iterable, Mapping

from stayhand.ledger.session import Session
from stayhand.model.instants import MINUTE

LOCK = "throttles"
WINDOW = 15 * MINUTE


def charge(session: Session, allowances: Mapping[str, int]) -> int:
    """Count a try as failed before it is checked, so that tries at once cannot pass the allowance. Hold `LOCK`.

    Gives 0, or how long to wait if an allowance is spent. Then nothing is counted.
    """
    session.write("DELETE FROM {throttles} WHERE since <= ?", (session.now - WINDOW,))
    spent = [
        since
        for name, most in allowances.items()
        for (since,) in session.query("SELECT since FROM {throttles} WHERE name = ? AND failures >= ?", (name, most))
    ]
    if spent:
        return int(max(spent)) + WINDOW - session.now
    session.write_many(
        "INSERT INTO {throttles} (name, failures, since) VALUES (?, 1, ?)"
        " ON CONFLICT (name) DO UPDATE SET failures = {throttles}.failures + 1",
        [(name, session.now) for name in allowances],
    )
    return 0


def refund(session: Session, names: Iterable[str]) -> None:
    """The try that was charged succeeded."""
    session.write_many("UPDATE {throttles} SET failures = failures - 1 WHERE name = ?", [(name,) for name in names])
    session.write("DELETE FROM {throttles} WHERE failures <= 0")
