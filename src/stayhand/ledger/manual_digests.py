"""What ties manual records to the audit chain: history rows, each with the digests of one batch of them."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from stayhand.ledger import chain, history
from stayhand.ledger.session import Session, each
from stayhand.model.action import digest_of, new_id
from stayhand.model.values import encode

COLUMNS = "id, gate, tool, tenant, origin, at, account, actor, reason_code, words, took, targets, arguments"
_BATCH = 200  # a history row for each record would make a large import slow


class _Batch(msgspec.Struct):
    records: dict[str, str]  # digests, by id
    salt: str  # blanked with the rest, so that the chain's hash cannot confirm a guess at an erased record


def note(session: Session, rows: Sequence[Sequence[Any]]) -> None:
    for start in range(0, len(rows), _BATCH):
        history.note(session, "recorded", _batch(_digests(rows[start : start + _BATCH])), action_id=new_id("man"))


def note_erasure(session: Session, emptied: Sequence[Sequence[Any]], by: str, via: str) -> None:
    """Replace each batch that holds one of these rows. The history must be sealed."""
    changed = _digests(emptied)
    for batch_id, listed, intact in _batches(session) if changed else ():
        if ours := {name: changed[name] for name in listed if name in changed}:
            history.blank(session, [batch_id])
            # The others' digests are copied, never worked out afresh, or an erasure would hide an edit.
            batch = _batch(listed | ours if intact else ours)
            history.note(session, chain.ERASED, batch, action_id=batch_id, by=by, via=via)


def problems(session: Session) -> Iterator[str]:
    seen: set[str] = set()
    stored = ", ".join(f"m.{name}" for name in COLUMNS.split(", "))
    sql = f"SELECT {stored} FROM {{each}} e JOIN {{manual}} m ON m.id = e.value"
    for _, listed, _ in _batches(session):
        seen.update(listed)
        found = _digests(session.query(sql, (each(listed),)))
        for name, digest in listed.items():
            if found.get(name) != digest:
                yield f"the manual record {name} was {'edited' if name in found else 'deleted'}"
    after = ""
    while rows := session.query("SELECT id FROM {manual} WHERE id > ? ORDER BY id LIMIT 5000", (after,)):
        yield from (f"the manual record {name} is not in the history" for (name,) in rows if name not in seen)
        after = rows[-1][0]


def _digests(rows: Sequence[Sequence[Any]]) -> dict[str, str]:
    return {row[0]: digest_of(encode(row))[:32] for row in rows}


def _batch(digests: dict[str, str]) -> _Batch:
    return _Batch(digests, os.urandom(16).hex())


def _batches(session: Session) -> Iterator[tuple[str, dict[str, str], bool]]:
    """Each one's id and digests, and whether those are what the chain has sealed."""
    after = "man_"
    while rows := session.query(
        "SELECT action_id, detail, detail_hash FROM {history} "
        "WHERE action_id > ? AND action_id < 'man_g' AND detail IS NOT NULL ORDER BY action_id LIMIT 100",
        (after,),
    ):
        for batch_id, detail, sealed in rows:
            try:
                listed = msgspec.json.decode(detail, type=_Batch).records
            except msgspec.DecodeError:
                continue  # its records then show as missing from the history
            yield batch_id, listed, digest_of(detail.encode()) == sealed
        after = rows[-1][0]
