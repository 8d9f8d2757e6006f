"""What was done without the agent. These records are evidence only: no limit counts them."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec

from stayhand.ledger import manual_digests
from stayhand.ledger.manual_digests import COLUMNS
from stayhand.ledger.session import Session, each
from stayhand.model.errors import BadInput
from stayhand.model.text import identifier
from stayhand.model.values import encode

AGENT, MANUAL = "agent", "manual"
"""The origin of what passes through a gate, and of other work that names none."""
MOST_WORDS = 10_000


class Record(msgspec.Struct, kw_only=True):
    id: str
    gate: str
    tool: str
    tenant: str
    origin: str
    at: int
    account: str | None = None
    actor: str | None = None
    reason_code: str | None = None
    words: str | None = None
    took: int | None = None
    targets: Sequence[str] = ()
    arguments: dict[str, Any] = {}  # packed, with secrets masked

    def __post_init__(self) -> None:
        for name in ("tool", "tenant", "origin"):
            setattr(self, name, identifier(getattr(self, name), f"the {name}"))
        for name in ("account", "actor", "reason_code"):
            if (value := getattr(self, name)) is not None:
                setattr(self, name, identifier(value, f"the {name}"))
        if self.origin.lower() == AGENT:
            raise BadInput("the origin `agent` means a call through the gate; leave that work out, or give it another")
        if self.took is not None and self.took < 0:
            raise BadInput("the time that it took cannot be negative")
        if self.words:  # PostgreSQL's text cannot hold a NUL
            self.words = self.words[:MOST_WORDS].replace("\0", "\N{REPLACEMENT CHARACTER}")


_plain_values = attrgetter(*COLUMNS.split(", ")[:-2])


def known(session: Session, ids: Sequence[str]) -> set[str]:
    return {
        row[0] for row in session.query("SELECT m.id FROM {each} e JOIN {manual} m ON m.id = e.value", (each(ids),))
    }


def add(session: Session, records: Sequence[Record]) -> None:
    rows = [(*_plain_values(r), each(r.targets), encode(r.arguments).decode()) for r in records]
    session.write_many(f"INSERT INTO {{manual}} ({COLUMNS}) VALUES ({'?, ' * COLUMNS.count(',')}?)", rows)
    manual_digests.note(session, rows)


def erase(session: Session, gate: str | None, tenant: str, account: str, by: str, via: str) -> list[str]:
    """The rows stay, emptied, so that volumes hold and importing the same file again brings nothing back."""
    rows = session.query(
        "UPDATE {manual} SET account = NULL, actor = NULL, reason_code = NULL, words = NULL, targets = '[]', "
        f"arguments = '{{}}' WHERE gate = COALESCE(?, gate) AND tenant = ? AND account = ? RETURNING {COLUMNS}",
        (gate, tenant, account),
    )
    manual_digests.note_erasure(session, rows, by, via)
    return sorted(row[0] for row in rows)
