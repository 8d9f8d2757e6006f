"""Which rows of an export the ledger already has."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from stayhand.ledger import manual
from stayhand.ledger.session import Session


class Candidate(NamedTuple):
    line: int
    record: manual.Record
    other_times: Sequence[int]  # as an earlier import's --timezone and --dates would have read it


class Sorted(NamedTuple):
    new: list[manual.Record]
    retimed: int  # already there, at one of their other times
    withheld: list[int]  # lines that may be an erased record


def sort_out(session: Session, gate: str, candidates: Sequence[Candidate]) -> Sorted:
    """Each stored record accounts for one row, so twins are both kept, and neither twice."""
    times = [at for row in candidates for at in (row.record.at, *row.other_times)]
    stored = Counter(manual.imported(session, gate, min(times), max(times)))

    def take(record: manual.Record, at: int) -> bool:
        if not stored[key := (record.tenant, record.tool, at, record.arguments[manual.ROW])]:
            return False
        stored[key] -= 1
        return True

    moved = [row for row in candidates if not take(row.record, row.record.at)]
    unseen = [row for row in moved if not any(take(row.record, at) for at in row.other_times)]
    new, withheld = [], []
    for line, record, other_times in unseen:
        # Only by its time: whatever told an erased row from its neighbours would also confirm a guess at it.
        if any(stored[record.tenant, record.tool, at, None] for at in (record.at, *other_times)):
            withheld.append(line)
        else:
            new.append(record)
    return Sorted(new, len(moved) - len(unseen), withheld)
