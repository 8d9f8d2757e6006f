"""The hash chain over the history. Rows are sealed shortly after they are written, off a call's path."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from stayhand.ledger import actions, history
from stayhand.ledger.history import Event
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.model.action import digest_of
from stayhand.model.values import encode

ERASED = "erased"
_BATCH = 600


class Head(NamedTuple):
    """The end of the chain. Kept elsewhere, it shows whether the chain was later cut short or rebuilt."""

    link: int = 0
    hash: str = ""

    def __str__(self) -> str:
        return f"{self.link}:{self.hash}"


def head(session: Session) -> Head:
    rows = session.query("SELECT link, hash FROM {history} WHERE link IS NOT NULL ORDER BY link DESC LIMIT 1")
    return Head(*rows[0]) if rows else Head()


def seal_all(ledger: Ledger, seconds: float = math.inf) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end and ledger.read(_has_unsealed) and ledger.transact("chain", seal) == _BATCH:
        time.sleep(0)  # a waiting call goes before the next batch


def seal(session: Session) -> int:
    """Seal one batch, and say how many rows it had."""
    last, sealed = head(session), []
    sql = f"SELECT {history.COLUMNS} FROM {{history}} WHERE {{unsealed}} ORDER BY seq LIMIT {_BATCH}"
    for row in session.query(sql):
        detail_hash = digest_of((row[-1] or "").encode())
        last = Head(last.link + 1, _hash(last.hash, last.link + 1, row, detail_hash))
        sealed.append((last.link, detail_hash, last.hash, row[0]))
    session.write_many("UPDATE {history} SET link = ?, detail_hash = ?, hash = ? WHERE seq = ?", sealed)
    return len(sealed)


def problems(session: Session, saved: Head | None = None) -> Iterator[str]:
    """Everything that shows the record was changed by anything but stayhand."""
    yield from _chain_problems(session, saved)
    yield from _action_problems(session)
    for policy_hash, content in session.query("SELECT hash, content FROM {policies}"):
        if not digest_of(content.encode()).startswith(policy_hash):
            yield f"the stored policy {policy_hash} was edited"


def _has_unsealed(session: Session) -> bool:
    return bool(session.query("SELECT 1 FROM {history} WHERE {unsealed} LIMIT 1"))


def _hash(previous: str, link: int, row: Event | tuple[object, ...], detail_hash: str | None) -> str:
    return digest_of(encode([previous, link, *row[:8], detail_hash]))


def _chain_problems(session: Session, saved: Head | None) -> Iterator[str]:
    last, blanked = Head(), dict[str | None, int]()
    for event in history.chain(session):
        link = event.link or 0
        if link != last.link + 1:
            yield f"the chain jumps from link {last.link} to link {link}: rows were deleted or moved"
        elif event.hash != _hash(last.hash, link, event, event.detail_hash):
            yield f"link {link} (row {event.seq}) was edited or moved"
        if event.detail is None:
            blanked.setdefault(event.action_id, link)
        elif digest_of(event.detail.encode()) != event.detail_hash:
            yield f"the detail of link {link} (row {event.seq}) was edited"
        if event.event == ERASED:
            blanked.pop(event.action_id, None)
        last = Head(link, event.hash or "")
        if saved and saved.link == link and saved != last:
            yield f"link {link} is not the saved head: the chain was rebuilt"
    for link in blanked.values():
        yield f"the detail of link {link} was removed, and no erasure is recorded"
    if saved and saved.link > last.link:
        yield f"the chain ends at link {last.link}, before the saved head at link {saved.link}: it was cut"


def _action_problems(session: Session) -> Iterator[str]:
    """Each action must be what the last row of its history says."""
    after = ""
    while rows := session.query(
        "SELECT a.id, a.state, a.request, a.result, h.detail, h.digest, a.status, a.gate, a.tool, a.run_id, "
        f"a.tenant, a.created_at, a.{', a.'.join(actions.REPORTED)} "
        "FROM {actions} a LEFT JOIN {history} h ON h.seq = (SELECT MAX(seq) FROM {history} "
        "WHERE action_id = a.id AND version IS NOT NULL) WHERE a.id > ? ORDER BY a.id LIMIT 200",
        (after,),
    ):
        for action_id, state, request, result, detail, digest, *columns in rows:
            if state != detail or digest_of(request.encode()) != digest:
                yield f"action {action_id} does not match its history"
                continue
            try:
                action = actions.decode((action_id, 0, None, None, state, request, None, None))
            except msgspec.DecodeError:
                yield f"action {action_id} cannot be read"
                continue
            call = action.call
            copies = [action.status, call.gate, call.tool, call.run.id, call.run.tenant, action.created_at]
            if columns != [*copies, *actions.reported(action)]:
                yield f"action {action_id} does not match its history"
            elif action.result_hash != (result and digest_of(result.encode())):
                yield f"the result of action {action_id} was edited"
        after = rows[-1][0]
    for (action_id,) in session.query(
        "SELECT action_id FROM {history} h WHERE version = 1 "
        "AND NOT EXISTS (SELECT 1 FROM {actions} WHERE id = h.action_id) LIMIT 100"
    ):
        yield f"action {action_id} is in the history, but was deleted"
