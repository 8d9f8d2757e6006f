import json

import pytest

from stayhand.ledger.manual_digests import COLUMNS
from tests.command_line import stayhand

ROWS = 450  # three batches


@pytest.fixture
def sql(make_gate, store, tmp_path):
    """Runs a statement on a ledger with imported rows, and one recorded from Python for `cus_1`."""
    gate = make_gate()
    gate.work()
    gate.record_manual("refund", {"note": "Zoë"}, account="cus_1", words="by phone", took=1.5)
    lines = [f"2026-12-03T09:30:00Z,refund,cus_{number},from Zoë" for number in range(ROWS)]
    (export := tmp_path / "export.csv").write_text("\n".join(["at,tool,account,words", *lines]), "utf-8")
    assert stayhand("import", export, "--store", store).code == 0
    return lambda statement: gate.ledger.transact(None, lambda session: session.query(statement))


def tamper(sql, statement):
    assert sql(f"{statement} RETURNING 1")


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("UPDATE {manual} SET took = 9 WHERE words = 'by phone'", "was edited"),
        ("UPDATE {manual} SET at = at + 1 WHERE account = 'cus_7'", "was edited"),
        ("UPDATE {manual} SET account = NULL, words = NULL WHERE account = 'cus_7'", "was edited"),
        ("DELETE FROM {manual} WHERE words = 'by phone'", "was deleted"),
        ("DELETE FROM {manual} WHERE account = 'cus_7'", "was deleted"),
        (
            "INSERT INTO {manual} (id, gate, tool, tenant, origin, at) VALUES ('x', 'desk', 't', 'a', 'phone', 1)",
            "x is not in the history",
        ),
    ],
)
def test_verify_catches_tampering_even_after_an_erasure(sql, maria, statement, said):
    assert maria.audit.verify().problems == []
    tamper(sql, statement)
    (problem,) = maria.audit.verify().problems
    assert said in problem
    for number in range(8, 28):  # some share its batch
        maria.erase(f"cus_{number}")
    assert maria.audit.verify().problems == [problem]


def test_an_erasure_does_not_bless_a_batch_that_was_edited(sql, maria):
    (name, _), (_, neighbour) = sql("SELECT id, account FROM {manual} WHERE took IS NULL ORDER BY id LIMIT 2")
    tamper(sql, f"UPDATE {{manual}} SET id = id || 'x' WHERE id = '{name}'")
    tamper(sql, f"UPDATE {{history}} SET detail = replace(detail, '{name}', '{name}x') WHERE event = 'recorded'")
    maria.erase(neighbour)
    assert f"the manual record {name}x is not in the history" in maria.audit.verify().problems


def test_erasure_leaves_it_verifiable_and_nothing_to_check_a_guess_against(sql, maria):
    head = maria.audit.verify().head
    before = sql("SELECT detail FROM {history} WHERE event = 'recorded'")
    before = {digest for (detail,) in before for digest in json.loads(detail)["records"].values()}
    assert len(maria.erase("cus_1")) == 2
    assert maria.audit.verify(head).problems == []
    left = []
    maria.audit.export(left.append)
    left = json.dumps(left)
    assert sum(digest not in left for digest in before) == 2

    tamper(sql, "UPDATE {manual} SET origin = 'email' WHERE account IS NULL")
    assert len(maria.audit.verify().problems) == 2


def test_every_column_is_covered_and_an_import_is_sealed_at_once(sql):
    assert len(sql("SELECT * FROM {manual} LIMIT 1")[0]) == len(COLUMNS.split(","))
    assert sql("SELECT seq FROM {history} WHERE link IS NULL") == []
    assert len(sql("SELECT seq FROM {history} WHERE event = 'recorded'")) == 4
