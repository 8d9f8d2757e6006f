import re
from pathlib import Path

from stayhand import Operator
from stayhand.ledger import marks
from stayhand.ledger.migrations import MIGRATIONS
from tests.cli.desk import desk, make_desk  # noqa: F401
from tests.command_line import stayhand
from tests.gate.desk import Desk

# ruff: noqa: F811 (imported fixtures)

ERASE = ["erase", "zelda_1", "--tenant", "acme", "--yes"]


def all_rows(desk):
    tables = re.findall(r"CREATE TABLE (\{\w+\})", "".join(MIGRATIONS))
    return repr(desk.gate.ledger.read(lambda session: [session.query(f"SELECT * FROM {t}") for t in tables]))


def test_nothing_personal_is_left(desk, store):
    theirs = {"account": "zelda_1", "request": "I am zelda"}
    stayhand("reject", desk.refund("zelda-order", note="zelda " * 5000, **theirs).id, "--reason", "zelda lied")
    stayhand("cancel", desk.call("send_email", to="zelda@example.com", body="Dear zelda", **theirs).id)
    stayhand("resolve", desk.call("charge", card="zelda-visa", **theirs).id, "--happened")
    stayhand("undo", desk.call("archive", doc="zelda-doc", **theirs).id)
    desk.gate.work()
    desk.refund("kept-order", run="other", account="cus_2")
    head = stayhand("audit", "verify", "--json").json["head"]
    assert "zelda" in all_rows(desk)

    assert len(stayhand(*ERASE, "--json").json["erased"]) == 4
    assert "zelda" not in all_rows(desk) and "kept-order" in all_rows(desk)
    if "://" not in store:
        on_disk = b"".join(file.read_bytes() for file in (Path(store), Path(f"{store}-wal")) if file.exists())
        assert b"zelda" not in on_disk and b"kept-order" in on_disk
    assert stayhand("audit", "verify", "--head", head).code == 0
    assert "(erased)" in stayhand("audit", "reconstruct", "ticket-1").out


def test_it_spares_other_accounts_and_the_same_account_of_another_tenant(make_gate, maria):
    shop = Desk(make_gate)
    for tenant, account in [("acme", "cus_1"), ("acme", "cus_2"), ("globex", "cus_1")]:
        with shop.gate.run(tenant=tenant, account=account):
            shop.refund(f"{tenant}/{account}")
    maria.erase("cus_1", tenant="acme")
    assert [card.arguments.get("order") for card in maria.actions()] == ["globex/cus_1", "acme/cus_2", None]


def test_it_waits_for_open_actions_to_end(desk):
    waiting = desk.refund(account="zelda_1")
    result = stayhand(*ERASE)
    assert result.code == 1 and waiting.id in result.err and "zelda_1" in all_rows(desk)


def test_calls_go_on_during_the_search_and_are_erased_too(desk, monkeypatch):
    stayhand("cancel", desk.refund("zelda-first", account="zelda_1").id)
    search, late = marks.borne_by, []

    def call_meanwhile(session, ids):
        if not late:
            late.append(desk.call("charge", card="zelda-visa", account="zelda_1").id)
            with Operator("maria", store=desk.gate.ledger.location) as maria:
                maria.resolve(late[0], happened=True)
        return search(session, ids)

    monkeypatch.setattr(marks, "borne_by", call_meanwhile)
    with Operator("maria", store=desk.gate.ledger.location) as maria:
        erased = maria.erase("zelda_1", tenant="acme")
    assert len(erased) == 2 and late[0] in erased
    assert "zelda" not in all_rows(desk)
    assert desk.gate.ledger.read(lambda session: search(session, erased)) == []
