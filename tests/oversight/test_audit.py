import hashlib
import json

import pytest

from tests.cli.desk import desk, make_desk  # noqa: F401
from tests.command_line import stayhand

# ruff: noqa: F811 (imported fixtures)


@pytest.fixture
def head(desk):
    stayhand("approve", desk.refund().id)
    desk.gate.work()
    stayhand("stop", "--as", "José"), stayhand("resume")
    result = stayhand("audit", "verify")
    assert result.code == 0
    return result.out.split()[-1]


def tamper(desk, sql):
    desk.gate.ledger.transact(None, lambda session: session.write(sql))


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("UPDATE {history} SET actor = 'omar' WHERE event = 'approved'", "edited or moved"),
        ("UPDATE {history} SET detail = '[]' WHERE link = 2", "detail of link 2"),
        ("UPDATE {history} SET detail = NULL WHERE link = 2", "no erasure is recorded"),
        ("DELETE FROM {history} WHERE link = 3", "jumps from link 2"),
        ("UPDATE {history} SET link = 5 - link WHERE link IN (2, 3)", "edited or moved"),
        ("UPDATE {actions} SET request = replace(request, 'ord_7', 'ord_8')", "does not match"),
        ("UPDATE {actions} SET status = 'cancelled'", "does not match"),
        ("DELETE FROM {actions}", "was deleted"),
    ],
)
def test_verify_catches_tampering(desk, head, sql, said):
    tamper(desk, sql)
    result = stayhand("audit", "verify", "--json")
    assert result.code == 1 and any(said in problem for problem in result.json["problems"])


def test_only_a_saved_head_shows_a_cut_tail(desk, head):
    assert stayhand("audit", "verify", "--head", head).code == 0
    tamper(desk, "DELETE FROM {history} WHERE event = 'resumed'")
    assert stayhand("audit", "verify").code == 0
    cut = stayhand("audit", "verify", "--head", head)
    assert cut.code == 1 and "cut" in cut.out
    assert stayhand("audit", "verify", "--head", "nonsense").code == 2


def test_only_a_saved_head_shows_a_chain_that_was_rebuilt(desk, head):
    tamper(desk, "UPDATE {history} SET actor = replace(actor, 'maria', 'omar'), link = NULL, hash = NULL")
    assert stayhand("audit", "verify").code == 0
    rebuilt = stayhand("audit", "verify", "--head", head)
    assert rebuilt.code == 1 and "rebuilt" in rebuilt.out


@pytest.mark.parametrize("erased", [False, True])
def test_an_export_can_be_checked_without_stayhand(head, erased):
    def sha(text):
        return hashlib.sha256(text.encode()).hexdigest()

    if erased:
        assert stayhand("erase", "cus_1", "--tenant", "acme", "--yes").code == 0
    previous, heads = "", []
    for link, row in enumerate(map(json.loads, stayhand("audit", "export").out.splitlines()), 1):
        fields = [row[name] for name in ["seq", "at", "action_id", "version", "event", "actor", "via", "digest"]]
        previous = sha(json.dumps([previous, link, *fields, row["detail_hash"]], separators=",:", ensure_ascii=False))
        assert row["hash"] == previous
        if row["detail"] is not None:
            assert sha(row["detail"]) == row["detail_hash"]
            assert "request" not in row or sha(row["request"]) == row["digest"]
        heads.append(f"{link}:{previous}")
    assert head in heads and stayhand("audit", "verify", "--head", head).code == 0


def test_reconstruct_retells_a_run(head):
    out = stayhand("audit", "reconstruct", "ticket-1").out
    places = [out.index(text) for text in ("desk@1", "Refund Ada", "approved by maria via cli", "done")]
    assert places == sorted(places)
    assert [p["policy"] for p in stayhand("audit", "reconstruct", "ticket-1", "--json").json["policies"].values()] == [
        "desk@1"
    ]
    assert stayhand("audit", "reconstruct", "nope").code == 2
