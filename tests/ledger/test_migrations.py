import pytest

from stayhand import LedgerUnavailable, Operator
from stayhand.ledger import migrations
from stayhand.ledger.session import EVERYTHING
from stayhand.ledger.store import Ledger
from tests.faults.processes import race


def on_the_bare_database(store, work):
    driver = Ledger(store).driver
    try:
        with driver.writing(EVERYTHING) as session:
            return work(session)
    finally:
        driver.close()


def formats(store):
    return on_the_bare_database(store, lambda session: session.query("SELECT version FROM {format}"))


def test_eight_processes_may_create_one_ledger_at_once(store, make_gate, maria):
    def start(number, together):
        with make_gate({"tools": {"pay": {"route": "run"}}}) as gate:

            @gate.tool("final", repeatable=True)
            def pay(order: int) -> None: ...

            together()
            return pay(number).status

    assert race(start) == ["done"] * 8
    assert formats(store) == [(len(migrations.MIGRATIONS),)]
    assert len(maria.actions()) == 8
    assert maria.audit.verify().problems == []


def test_eight_processes_may_upgrade_one_ledger_at_once(store, maria, monkeypatch):
    maria.stop("kept through the upgrade")
    later = "CREATE TABLE {later} (n INTEGER); INSERT INTO {later} VALUES (1)"
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, later])

    def start(number, together):
        with Operator("maria", store=store) as operator:
            together()
            return len(operator.switches())

    assert race(start) == [1] * 8
    assert maria.ledger.read(lambda session: session.query("SELECT n FROM {later}")) == [(1,)]


def test_a_migration_that_fails_half_way_leaves_nothing_behind(store, maria, make_operator, monkeypatch):
    maria.switches()
    before = formats(store)
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, "CREATE TABLE {later} (n INTEGER); WRONG"])
    with pytest.raises(LedgerUnavailable):
        make_operator().switches()
    assert formats(store) == before
    assert not on_the_bare_database(store, lambda session: session.has_table("later"))


def test_a_ledger_of_a_newer_format_is_refused_and_left_untouched(store, maria, make_gate, make_operator):
    maria.switches()
    on_the_bare_database(store, lambda session: session.write("UPDATE {format} SET version = 99"))
    gate, ran = make_gate({"tools": {"pay": {"route": "run"}}}), []

    @gate.tool("final")
    def pay() -> None:
        ran.append(True)

    outcome = pay()
    assert (outcome.status, outcome.code, ran) == ("refused", "ledger_unavailable", [])
    with pytest.raises(LedgerUnavailable, match=r"format 99.*upgrade"):
        make_operator().stop()
    assert formats(store) == [(99,)]
    for table in ("actions", "history", "gates", "policies", "switches"):
        assert on_the_bare_database(store, lambda session: session.query(f"SELECT 1 FROM {{{table}}}")) == []  # noqa: B023


def test_the_ledger_shares_a_database_with_an_application_s_own_tables(store, maria):
    on_the_bare_database(store, lambda session: session.write("CREATE TABLE actions AS SELECT 7 AS n"))
    maria.stop()
    assert on_the_bare_database(store, lambda session: session.query("SELECT n FROM actions")) == [(7,)]
