import re
from pathlib import Path

from stayhand.ledger.migrations import MIGRATIONS
from tests.cli.desk import desk, make_desk  # noqa: F401
from tests.command_line import stayhand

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


def test_it_waits_for_open_actions_to_end(desk):
    waiting = desk.refund(account="zelda_1")
    result = stayhand(*ERASE)
    assert result.code == 1 and waiting.id in result.err and "zelda_1" in all_rows(desk)
