"""The index from a mark to the actions that bear it, in the order they came to."""

from collections.abc import Iterator, Sequence

from stayhand.ledger.session import Row, Session, each

_BEARER = "(SELECT action_id FROM {marks} WHERE mark = e.value ORDER BY n DESC LIMIT 1)"
_NEWEST = f"SELECT e.value, {_BEARER} FROM {{each}} e WHERE {_BEARER} IS NOT NULL"


def add(session: Session, marks: Sequence[str], action_id: str) -> None:
    """Straight after the history row that gives the cause, whose place in the history is then theirs."""
    sql = "INSERT INTO {marks} (mark, n, action_id) SELECT e.value, {last_event}, ? FROM {each} e"
    session.write(sql, (action_id, each(set(marks))))


def remove(session: Session, marks: Sequence[str], action_id: str) -> None:
    # Found from the newest end, so a mark with a long past costs no more than a new one.
    session.write_many(
        "DELETE FROM {marks} WHERE mark = ? AND action_id = ? AND n = "
        "(SELECT n FROM {marks} WHERE mark = ? AND action_id = ? ORDER BY n DESC LIMIT 1)",
        [(mark, action_id, mark, action_id) for mark in marks],
    )


def borne_by(session: Session, ids: Sequence[str]) -> list[Row]:
    """For `forget`. This reads every mark."""
    sql = "SELECT mark, n, action_id FROM {marks} WHERE action_id IN (SELECT value FROM {each})"
    return session.query(sql, (each(ids),)) if ids else []


def forget(session: Session, rows: Sequence[Row]) -> None:
    session.write_many("DELETE FROM {marks} WHERE mark = ? AND n = ? AND action_id = ?", rows)


def newest(session: Session, marks: Sequence[str]) -> dict[str, str]:
    return dict(session.query(_NEWEST, (each(marks),))) if marks else {}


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
