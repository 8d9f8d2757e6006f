"""What a release stored opens, whole, in every later one."""

import json
import shutil
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from stayhand import Operator
from stayhand.model.status import OPEN, STATUSES
from tests.releases.shop import WRITTEN_AT, Shop

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/heads.json"))
CARD, AMOUNT = "4242 4242", Decimal("12.50")
RESTORE = {"content": b"\x00\xff", "size": Decimal("2.0")}


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def saved_head(request, store):
    """Loads the release's ledger into `store`."""
    folder, on_postgres = request.param, store.startswith("postgresql://")
    if on_postgres:
        import psycopg

        with psycopg.connect(store) as connection:
            connection.execute((folder / "ledger.sql").read_bytes())
    else:
        shutil.copy(folder / "ledger.db", store)
    return json.loads((folder / "heads.json").read_text())["postgres" if on_postgres else "sqlite"]


@pytest.fixture
def shop(store, clock, saved_head):
    clock.advance(seconds=(WRITTEN_AT - clock()) / timedelta(seconds=1))
    opened = Shop(store, clock)
    yield opened
    opened.gate.close()


def by_target(maria):
    return {card.effect.targets[0]: card for card in reversed(maria.actions()) if card.effect.targets}


def test_there_is_a_release_to_check():
    assert RELEASES


def test_it_has_every_state_and_its_history_verifies(shop, saved_head):
    maria = Operator("maria", store=shop.gate.ledger)
    assert {card.status for card in maria.actions()} == set(STATUSES)
    assert maria.audit.verify(saved_head).problems == []
    assert [switch.tenant for switch in maria.switches()] == ["other"]


def test_it_remembers_its_calls_keys_vetoes_and_counts(shop):
    with shop.gate.run(id="ticket", account="ann"):
        done, rejected = shop.pay("done"), shop.pay("rejected", route="approve")
        assert (done.repeat, done.result, rejected.status) == (True, {"paid": AMOUNT}, "rejected")
    with shop.gate.run(account="ann"):
        assert shop.pay("done", amount=99).code == "conflict"
        # Nine payments of 12.50 and one of 10 have run or are waiting.
        assert shop.pay.dry_run("new", amount="877.50").code is None
        assert shop.pay.dry_run("new", amount="877.51").code == "limit"
    assert shop.effects == []


def test_its_waiting_actions_can_be_finished(shop, clock, saved_head):
    gate, maria = shop.gate, Operator("maria", store=shop.gate.ledger)
    stored = by_target(maria)
    with gate.run(id="ticket", account="ann"):
        gate.call(**stored["preview_first"].commit)
        gate.confirm(stored["confirm"].id, phrase="yes, pay")
        gate.plan().submit()
    for card in maria.actions(status="awaiting_approval"):
        maria.approve(card.id, digest=card.digest)
    maria.undo(stored["undo_failed"].id)
    clock.advance(seconds=91)
    gate.work()
    for card in maria.actions(status=["unknown", "undo_unknown", "purge_unknown"]):
        maria.resolve(card.id, happened=True)
    clock.advance(days=1)
    gate.purge(execute=True)

    paid = ["preview_first", "confirm", "plan", "hold", "ready", "step 1", "step 2"]
    expected = [("pay", order, AMOUNT, CARD) for order in paid] + [("pay", "edited", Decimal(10), CARD)]
    expected += [("restore", "undoing", RESTORE), ("restore", "undo_failed", RESTORE), ("purge", "deleted")]
    assert sorted(shop.effects, key=str) == sorted(expected, key=str)
    assert maria.actions(status=OPEN) == []
    assert maria.audit.verify(saved_head).problems == []
