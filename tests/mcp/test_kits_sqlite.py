import sqlite3
from contextlib import closing

import pytest

from tests.mcp import servers
from tests.mcp.guarding import as_json, guarded

SHOP = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, state TEXT);
CREATE INDEX by_state ON orders (state);
CREATE TABLE removed (id);
CREATE TRIGGER note AFTER DELETE ON orders BEGIN INSERT INTO removed VALUES (old.id); END;
CREATE VIEW tidy AS SELECT * FROM pragma_optimize(65534);
WITH n(id) AS (SELECT 1 UNION SELECT id + 1 FROM n WHERE id < 40) INSERT INTO orders SELECT id, 'open' FROM n;
"""


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript(SHOP)
    return tmp_path / "shop.db"


def rows(database, query):
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        return connection.execute(query).fetchall()


def test_a_write_shows_its_rows_with_no_effect_and_one_that_cannot_be_counted_is_uncertain(database, tmp_path):
    counts = {
        "UPDATE orders SET state = replace(state, 'open', 'paid')": 40,
        "WITH old AS (SELECT 3) DELETE FROM orders WHERE id <= (SELECT * FROM old)": 6,
        "INSERT INTO orders (state) VALUES ('new'), ('new') RETURNING id": 2,
        "DELETE FROM orders WHERE id > 99": 0,
    }
    uncountable = [
        "DROP TABLE orders",
        f"VACUUM INTO '{tmp_path}/copy.db'",
        f"ATTACH '{tmp_path}/copy.db' AS copy",
        "PRAGMA user_version = 7",
        "INSERT OR REPLACE INTO orders VALUES (1, 'again')",
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) DELETE FROM removed WHERE 2 IN n OR (SELECT max(i) FROM n)",
    ]
    rows(database, "INSERT INTO removed VALUES (0)")
    before = database.read_bytes()
    with guarded(servers.sqlite(database), "sqlite") as sql:
        asked = [sql.call("write_query", query=query) for query in (*counts, *uncountable)]
        assert {outcome.status for outcome in asked} == {"awaiting_approval"}
        assert [outcome.effect.affected["rows"] for outcome in asked[:4]] == list(counts.values())
        assert [outcome.effect.uncertain for outcome in asked] == [False] * 4 + [True] * 6
        assert sql.call("write_query", query="DELETE FROM ordrs").code == "preview_failed"
        assert (database.read_bytes(), (tmp_path / "copy.db").exists()) == (before, False)

        rows(database, "INSERT INTO orders VALUES (41, 'open')")
        assert sql.approve(asked[0]).status == "superseded"
        assert sql.approve(asked[1]).status == "done"
    assert rows(database, "SELECT count(*), min(state), max(state) FROM orders") == [(38, "open", "open")]


def test_read_query_cannot_write(database):
    before = database.read_bytes()
    with guarded(servers.sqlite(database), "sqlite") as sql:
        for query in ("SELECT * FROM Pragma_Optimize(65534)", "SELECT count(*) FROM tidy", "DELETE FROM orders"):
            assert sql.call("read_query", query=query).status == "refused", query
        sql.call("read_query", query="SELECT 1; DELETE FROM orders")
        sql.call("describe_table", table_name="orders); DELETE FROM orders; --")
        assert "40" in str(sql.done("read_query", query="select count(*) from orders where state <> 'optimize'").result)
    assert database.read_bytes() == before


def test_a_new_table_is_dropped_by_its_undo_unless_it_has_been_filled(database):
    with guarded(servers.sqlite(database), "sqlite") as sql:
        empty, filled, old = (
            sql.done("create_table", query=f"CREATE TABLE IF NOT EXISTS {name} (id INTEGER PRIMARY KEY AUTOINCREMENT)")
            for name in ('"odd ""name"""', "filled", "Orders")
        )
        rows(database, "INSERT INTO filled VALUES (1)")
        assert (sql.undo(filled).status, sql.undo(old).status) == ("undo_failed", "undone")
        assert sql.call("create_table", query="CREATE TABLE copy AS SELECT * FROM orders").status == "awaiting_approval"
    assert as_json("undo", empty.id)["status"] == "undone"
    tables = rows(database, "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
    assert tables == [("orders",), ("removed",), ("filled",)]


def test_a_failure_that_the_server_reports_as_a_result_is_not_done(database):
    with guarded(servers.sqlite(database), "sqlite") as sql:
        ended = sql.approve(sql.call("write_query", query="DROP VIEW tidy WHERE"))
    assert (ended.status, "syntax error" in ended.error) == ("failed", True)
