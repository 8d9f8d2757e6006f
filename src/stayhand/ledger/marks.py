"""The index from a mark to the actions that bear it, in the order they came to."""

from collections.abc import Iterator, Sequence

from stayhand.ledger.session import Session, each

_NEWEST = "SELECT e.value, (SELECT action_id FROM {marks} WHERE mark = e.value ORDER BY n DESC LIMIT 1) FROM {each} e"


def add(session: Session, marks: Sequence[str], action_id: str) -> None:
    if marks:
        session.write(
            "INSERT INTO {marks} (mark, n, action_id) SELECT e.value, "
            "COALESCE((SELECT MAX(n) FROM {marks} WHERE mark = e.value), 0) + 1, ? FROM {each} e",
            (action_id, each(dict.fromkeys(marks))),
        )


def remove(session: Session, marks: Sequence[str], action_id: str) -> None:
    # Found from the newest end, so a mark with a long past costs no more than a new one.
    session.write_many(
        "DELETE FROM {marks} WHERE mark = ? AND action_id = ? AND n = "
        "(SELECT n FROM {marks} WHERE mark = ? AND action_id = ? ORDER BY n DESC LIMIT 1)",
        [(mark, action_id, mark, action_id) for mark in marks],
    )


def forget(session: Session, ids: Sequence[str]) -> None:
    session.write("DELETE FROM {marks} WHERE action_id IN (SELECT value FROM {each})", (each(ids),))


def newest(session: Session, marks: Sequence[str]) -> dict[str, str]:
    if not marks:
        return {}
    return {mark: action_id for mark, action_id in session.query(_NEWEST, (each(marks),)) if action_id is not None}


def expect(session: Session, marks: Sequence[str]) -> None:
    if session.remote:
        session.expect(_NEWEST, (each(marks),))


def bearers(session: Session, mark: str) -> Iterator[str]:
    """Newest first."""
    below = 2**62
    while rows := session.query(
        "SELECT n, action_id FROM {marks} WHERE mark = ? AND n < ? ORDER BY n DESC LIMIT 50", (mark, below)
    ):
        yield from (action_id for _, action_id in rows)
        below = rows[-1][0]
