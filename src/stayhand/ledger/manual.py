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
IMPORTED, ROW = "imp", "row"
"""An imported record's id prefix, and its one argument: a hash to know it again by, which erasure removes."""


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


def imported(session: Session, gate: str, first: int, last: int) -> list[tuple[str, str, int, str | None]]:
    """The tenant, tool, time and `ROW` of each imported record in a period. An erased one has no `ROW`."""
    rows = session.query(
        "SELECT tenant, tool, at, arguments FROM {manual} WHERE id > ? AND id < ? AND gate = ? AND at BETWEEN ? AND ?",
        (f"{IMPORTED}_", f"{IMPORTED}_g", gate, first, last),
    )
    return [(tenant, tool, at, msgspec.json.decode(arguments).get(ROW)) for tenant, tool, at, arguments in rows]


def imports(session: Session) -> list[dict[str, Any]]:
    """What each import noted in the history."""
    rows = session.query("SELECT detail FROM {history} WHERE action_id IS NULL AND event = 'imported'")
    return [msgspec.json.decode(detail) for (detail,) in rows]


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
