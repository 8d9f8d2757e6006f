import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from stayhand import Effect, Gate, LedgerUnavailable, Operator
from stayhand.ledger import history, postgres_link
from stayhand.ledger.postgres_link import Link
from stayhand.ledger.session import EVERYTHING, tenant_lock
from stayhand.ledger.store import Ledger
from stayhand.model.instants import to_instant
from tests.conftest import need
from tests.faults.bank import open_bank
from tests.faults.desk import Desk, World
from tests.faults.invariants import check_at_rest, recover
from tests.faults.paths import PATHS
from tests.faults.processes import in_a_child, race
from tests.faults.proxy import proxy_to
from tests.postgres_server import deadlocks, pgbouncer
from tests.waiting import eventually

POLICY = {
    "limits": [{"calls": 100, "per": "tenant"}],
    "tools": {"pay": {"route": "run"}, "send": {"route": "hold", "hold": "10m"}},
}


def open_gate(store):
    gate = Gate("desk", policy=POLICY, store=store, worker=False)
    gate.tool("final", name="pay", repeatable=True)(lambda: None)
    gate.tool("final", name="send")(lambda: None)
    return gate


def test_every_path_and_a_limit_hold_behind_a_pooler_in_transaction_mode(postgres, postgres_store):
    program, database = need("pgbouncer", "pgbouncer"), postgres_store.rpartition("/")[2]
    with open_bank() as bank, pgbouncer(program, postgres, database) as url:
        capped = World(url, bank, limits=[{"worth": 100, "per": "all"}])

        def spend(number, together):
            with Desk(capped) as desk, desk.gate.run(tenant=f"tenant-{number}"):
                together()
                return [desk.call("pay", f"order-{number}-{n}").code for n in range(3)]

        codes = [code for codes in race(spend) for code in codes]
        assert (codes.count(None), codes.count("limit"), len(capped.entries())) == (10, 14, 10)
        for path in PATHS.values():
            with Desk(World(url, bank)) as desk:
                path.play(desk, "order-7", first_time=True)
                recover(desk)
                check_at_rest(desk)
                assert " ".join(entry.verb for entry in desk.world.entries()) == path.endings[0]
        for _ in range(6):  # whoever borrows these server connections next finds nothing left on them
            with psycopg.connect(url, autocommit=True) as other:
                assert other.execute(
                    "SELECT current_setting('lock_timeout'), (SELECT count(*) FROM pg_prepared_statements), "
                    "(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())"
                ).fetchall() == [("0", 0, 0)]
    assert deadlocks(postgres_store) == 0


def test_a_host_whose_clock_is_wrong_goes_by_the_database_s(postgres_store):
    def on_a_host_that_is_off_by(days):
        real = time.time_ns
        time.time_ns = lambda: real() + days * 86_400 * 10**9
        with open_gate(postgres_store) as gate:
            held = gate.call("send", {})
            gate.work()
            return held.id, gate.outcome(held.id).status, held.release_at

    before = datetime.now(UTC)
    slow, fast = in_a_child(on_a_host_that_is_off_by, -2), in_a_child(on_a_host_that_is_off_by, 2)
    assert slow == fast
    assert slow[1] == "held"
    assert before <= slow[2] - timedelta(minutes=10) <= datetime.now(UTC)


def test_a_tenant_s_open_transaction_holds_up_that_tenant_and_no_other(postgres_store):
    def pay(tenant):
        with gate.run(tenant=tenant):
            return gate.call("pay", {}).status

    def waiting():
        sql = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
        return gate.ledger.read(lambda session: session.query(sql))

    with open_gate(postgres_store) as gate, ThreadPoolExecutor(1) as pool:
        assert pay("acme") == "done"
        with gate.ledger.driver.writing(tenant_lock("desk", "acme")) as session:
            session.query("SELECT 1")
            blocked = pool.submit(pay, "acme")
            eventually(waiting)
            assert pay("globex") == "done"
            assert not blocked.done()
        assert blocked.result() == "done"


def test_commits_are_synced_even_where_the_database_says_not_to(postgres, postgres_store):
    postgres.execute(f"ALTER DATABASE {postgres_store.rpartition('/')[2]} SET synchronous_commit = off")
    ledger = Ledger(postgres_store)
    assert ledger.transact(None, lambda session: session.query("SHOW synchronous_commit")) == [("on",)]
    ledger.close()


def test_connections_that_died_while_idle_cost_no_call(postgres, postgres_store):
    database = postgres_store.rpartition("/")[2]
    with open_gate(postgres_store) as gate:
        for _ in range(3):
            assert gate.call("pay", {}).status == "done"
            postgres.execute(
                f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{database}'"
            )


def test_an_error_never_shows_the_password(postgres):
    url = postgres.url("missing").replace("stayhand@", "stayhand:hunter2@")
    with pytest.raises(LedgerUnavailable, match="missing") as caught:
        Operator("maria", store=url).actions()
    assert "hunter2" not in str(caught.value)


def test_a_pooler_that_passes_for_direct_never_runs_the_wrong_statement(postgres, postgres_store, monkeypatch):
    def mistaken(link, may_be_direct):
        link.direct = may_be_direct

    monkeypatch.setattr(Link, "greet", mistaken)
    with pgbouncer(need("pgbouncer", "pgbouncer"), postgres, postgres_store.rpartition("/")[2]) as url:
        with psycopg.connect(url) as one, psycopg.connect(url) as other:  # so that there are two to take turns
            one.execute("SELECT 1"), other.execute("SELECT 1")
        ledgers = [Ledger(url) for _ in range(2)]
        for _ in range(4):
            for number, ledger in enumerate(ledgers):
                assert ledger.read(lambda session, n=number: session.query(f"SELECT {n}")) == [(number,)]
        with open_gate(url) as gate:
            assert [gate.call("pay", {}).status for _ in range(5)] == ["done"] * 5
        for ledger in ledgers:
            ledger.close()


@pytest.mark.parametrize("option", ["options=-cstandard_conforming_strings%3Doff", "client_encoding=SJIS"])
def test_text_stays_text_whatever_the_connection_s_settings(postgres_store, option):
    ledger, text = Ledger(f"{postgres_store}?{option}"), "ぁ\\'; SELECT 1 -- %s ? \\x41 é😀\\"
    assert ledger.read(lambda session: session.query("SELECT ?::text", (text,))) == [(text,)]
    ledger.close()


def test_a_database_that_cannot_hold_all_text_is_refused_before_anything_runs(postgres):
    postgres.execute("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(LedgerUnavailable, match=r"LATIN1.*UTF8"):
        Operator("maria", store=postgres.url("latin")).actions()
    postgres.drop_database(postgres.url("latin"))


def test_a_result_takes_one_round_trip_and_is_never_dated_before_its_tool_ended(postgres_store, monkeypatch):
    trips, run = [], Link.run
    monkeypatch.setattr("stayhand.ledger.postgres_session._PROMPT_ANSWER", 60)
    monkeypatch.setattr("stayhand.ledger.postgres_link._READING_LASTS", 60)

    def counted(link, statements):
        trips.append(threading.current_thread())
        return run(link, statements)

    def pay():
        with psycopg.connect(postgres_store) as other:
            ((ended,),) = other.execute("SELECT clock_timestamp()")
        monkeypatch.setattr(Link, "run", counted)
        return ended

    monkeypatch.setattr("stayhand.gate.keeper.TICK", 3600)  # or it could be using the connection
    with Gate("desk", policy=POLICY, store=postgres_store, worker=False) as gate:
        outcome = gate.tool("final")(pay)()
        assert trips == [threading.current_thread()]
        assert outcome.record.settled_at >= to_instant(outcome.result)


def test_a_result_is_recorded_once_though_its_connection_died_while_the_tool_ran(postgres, postgres_store):
    def pay():
        database = postgres_store.rpartition("/")[2]
        postgres.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{database}'")

    with Gate("desk", policy=POLICY, store=postgres_store, worker=False) as gate:
        outcome = gate.tool("final")(pay)()
        events = gate.ledger.read(lambda session: history.of_actions(session, [outcome.id]))
        assert [event.event for event in events] == ["running", "done"]


def test_a_role_needs_rights_to_the_tables_alone_in_a_schema_of_their_own(postgres, postgres_store):
    role, in_schema = postgres_store.rpartition("/")[2], "?options=-csearch_path%3Dagents"
    with psycopg.connect(postgres_store, autocommit=True) as owner:
        owner.execute(f"CREATE SCHEMA agents; CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA agents TO {role}")
        with open_gate(postgres_store + in_schema) as gate:
            held = gate.call("send", {})
        owner.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA agents TO {role}")
    with open_gate(postgres_store.replace("//stayhand@", f"//{role}@") + in_schema) as gate:
        assert (gate.call("pay", {}).status, gate.call("send", {}).id) == ("done", held.id)


def test_a_result_whose_action_changed_meanwhile_is_kept_once_and_not_logged(postgres, postgres_store):
    def pay():
        with Gate("desk", policy={"limits": [{"calls": 5, "per": "all"}]}, store=postgres_store, worker=False) as newer:
            newer.work()
        return "Zoe's address"

    with Gate("desk", policy=POLICY, store=postgres_store, worker=False) as gate:
        outcome = gate.tool("final")(pay)()
        events = gate.ledger.read(lambda session: history.of_actions(session, [outcome.id]))
        assert [event.event for event in events] == ["running", "recounted", "done"]
    assert "Zoe" not in (postgres.folder / "log").read_text()


def test_a_result_whose_commit_went_unacknowledged_is_kept_once_and_not_logged(postgres, postgres_store, monkeypatch):
    def pay():
        proxy.cut(0, lands=True, stays_down=False)
        return "Xi's address"

    monkeypatch.setattr("stayhand.gate.keeper.TICK", 3600)  # or its commit could be the one that is cut
    with proxy_to(postgres_store) as proxy, Gate("desk", policy=POLICY, store=proxy.url, worker=False) as gate:
        outcome = gate.tool("final")(pay)()
        events = gate.ledger.read(lambda session: history.of_actions(session, [outcome.id]))
        assert (proxy.cuts, [event.event for event in events]) == (1, ["running", "done"])
    assert "Xi'" not in (postgres.folder / "log").read_text()


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pooled"])
def test_statements_that_fail_leave_no_value_in_the_servers_log(postgres, postgres_store, pooled):
    def writes_fail(on):
        how = "ENABLE" if on else "DISABLE"
        owner.execute(f"ALTER TABLE stayhand_actions {how} TRIGGER no_room")

    def preview(to):
        return Effect(summary=f"pay {to}", targets=[to], account="Ximena's account")

    def pay(to: str):
        writes_fail(True)
        return "Ximena's receipt"

    log, database = postgres.folder / "log", postgres_store.rpartition("/")[2]
    pooler = pgbouncer(need("pgbouncer", "pgbouncer"), postgres, database) if pooled else nullcontext(postgres_store)
    with (
        pooler as url,
        psycopg.connect(postgres_store, autocommit=True) as owner,
        Gate("desk", policy=POLICY, store=url, worker=False) as gate,
    ):
        guarded = gate.tool("final", preview=preview)(pay)
        gate.work()
        owner.execute(
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
            "CREATE TRIGGER no_room BEFORE INSERT OR UPDATE ON stayhand_actions EXECUTE FUNCTION no_room()"
        )
        before = len(log.read_text())
        assert guarded("Ximena").code == "ledger_unavailable"
        writes_fail(False)
        assert "will be recorded" in guarded("Ximena").message
        writes_fail(False)
    logged = log.read_text()[before:]
    assert "INSERT INTO stayhand_actions" in logged
    assert "UPDATE stayhand_actions" in logged
    assert "Ximena" not in logged


def test_an_error_that_follows_a_commit_is_not_taken_for_a_rollback(postgres_store):
    with proxy_to(postgres_store) as proxy, closing(Ledger(proxy.url)) as ledger:
        ledger.read(lambda session: None)
        proxy.cut(0, lands=True, stays_down=False)
        proxy.says_goodbye = True
        with pytest.raises(LedgerUnavailable) as caught:
            ledger.transact(None, lambda session: session.write("INSERT INTO {throttles} VALUES ('kept', 0, 0)"))
        assert caught.value.in_doubt
        assert ledger.read(lambda session: session.query("SELECT name FROM {throttles}")) == [("kept",)]


def test_a_client_that_freezes_while_sending_loses_its_locks_after_a_while(postgres_store, monkeypatch):
    def take_everything():
        return other.transact(EVERYTHING, lambda session: session.query("SELECT name FROM {throttles}"))

    def write(session):
        session.write("INSERT INTO {throttles} VALUES ('half', 0, 0)")

    monkeypatch.setattr(postgres_link, "_FOR_THE_SESSION", ["SET lock_timeout = '300ms'"])
    with (
        proxy_to(postgres_store) as proxy,
        ThreadPoolExecutor(1) as pool,
        closing(Ledger(proxy.url)) as frozen,
        closing(Ledger(postgres_store)) as other,
    ):
        frozen.read(lambda session: None)
        proxy.cut(0, lands=False, stays_down=False)
        proxy.freezes = True
        writing = pool.submit(frozen.transact, None, write)
        eventually(lambda: proxy.cuts)
        try:
            with pytest.raises(LedgerUnavailable, match="lock timeout"):
                take_everything()
        finally:
            monkeypatch.setattr("stayhand.ledger.postgres.FROZEN_AFTER", 0.2)
            assert take_everything() == []
        assert isinstance(writing.exception(), LedgerUnavailable)
