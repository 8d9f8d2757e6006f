"""A fenced transaction keeps all of its writes or none, though PostgreSQL is sent them before its fence is checked."""

from contextlib import closing, nullcontext

import pytest

from stayhand.ledger.session import FENCED, Stale
from stayhand.ledger.store import Ledger

INSERT = "INSERT INTO {throttles} (name, failures, since) VALUES (?, ?, 0)"
WRITES = {
    "insert": (INSERT, ("new", 0)),
    "upsert": (f"{INSERT} ON CONFLICT (name) DO UPDATE SET since = (1)", ("other", 0)),
    "delete": ("DELETE FROM {throttles} WHERE name = ? OR name = ?", ("other", "absent")),
    "update": ("UPDATE {throttles} SET since = 1 WHERE name = ?", ("other",)),
}


@pytest.mark.parametrize("holds", [True, False])
@pytest.mark.parametrize(("write", "place"), [*((name, "after") for name in WRITES), ("insert", "before")])
def test_another_write_is_kept_only_if_the_fence_holds(store, write, place, holds):
    def others(session):
        return session.query("SELECT * FROM {throttles} WHERE name <> 'fence'")

    def work(session):
        if place == "before":
            session.write(*WRITES[write])
        session.update("UPDATE {throttles} SET failures = 2 WHERE name = 'fence' AND failures = ?", (int(holds),))
        if place == "after":
            session.write(*WRITES[write])

    with closing(Ledger(store)) as ledger:
        ledger.transact(None, lambda session: session.write_many(INSERT, [("fence", 0), ("other", 0)]))
        # One that held earlier on the same connection must not count for the next.
        ledger.transact(FENCED, lambda s: s.update("UPDATE {throttles} SET failures = 1 WHERE name = ?", ("fence",)))
        with nullcontext() if holds else pytest.raises(Stale):
            ledger.transact(FENCED, work)
        assert (ledger.read(others) != [("other", 0, 0)]) == holds
