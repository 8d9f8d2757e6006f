"""The ledger fails while the application lives on. The same gate must then recover by itself."""

import os
import resource
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

import pytest

from stayhand import LedgerUnavailable
from stayhand.gate import keeper
from stayhand.model.status import OPEN
from tests.conftest import need
from tests.faults.desk import Desk, World
from tests.faults.invariants import check_at_rest, check_safety, recover
from tests.faults.paths import PATHS
from tests.faults.processes import in_a_child
from tests.faults.proxy import proxy_to
from tests.postgres_server import PostgresServer, private_folder, unprivileged
from tests.waiting import eventually


def assert_refused(outcome):
    assert (outcome.status, outcome.code) == ("refused", "ledger_unavailable")


def check_answers_were_true(desk, told):
    """`told` has the answer to the only call made for each item."""
    check_at_rest(desk)
    paid = {entry.item for entry in desk.world.entries()}
    assert {outcome.status for outcome in told.values()} <= {"done", "held", "refused", "unknown"}
    assert not paid & {item for item, outcome in told.items() if outcome.status == "refused"}
    assert paid >= {item for item, outcome in told.items() if outcome.status == "done"}


def call_through_an_outage(world, begin, end):
    """One call meets it at its first commit, and one between its effect and the record of its result."""
    armed = []

    @contextmanager
    def around_effect():
        yield
        if armed:
            armed.pop()()

    with Desk(world, around_effect=around_effect) as desk:
        told = {"before": desk.call("pay_unchecked", "before"), "held": desk.call("pay_after_hold", "held")}
        armed.append(begin)
        told["caught"] = desk.call("pay_unchecked", "caught")
        assert told["caught"].status == "done"
        assert "will be recorded" in told["caught"].message
        for tool in ("pay", "pay_after_hold", "pay_if_approved"):
            told[tool] = desk.call(tool, tool)
            assert_refused(told[tool])
        world.skip(91)
        with suppress(LedgerUnavailable):
            desk.gate.work()
        assert [entry.item for entry in world.entries()] == ["before", "caught"]

        end()
        eventually(lambda: desk.gate.outcome(told["caught"].id).status == "done")
        assert desk.gate.outcome(told["caught"].id).result == "receipt for caught"
        assert desk.call("pay", "after").status == "done"
        desk.gate.work()
        assert [entry.item for entry in world.entries()] == ["before", "caught", "after", "held"]
        check_answers_were_true(desk, told)


@pytest.fixture
def own_server():
    need("initdb", "postgresql")
    server = PostgresServer()
    yield server
    server.remove()


def test_postgresql_down_and_up_again(own_server, bank):
    call_through_an_outage(World(own_server.url(), bank), own_server.stop, own_server.start)


def test_postgresql_read_only_and_writable_again(postgres, postgres_store, bank):
    database = postgres_store.rpartition("/")[2]

    def read_only(setting):
        postgres.execute(f"ALTER DATABASE {database} SET default_transaction_read_only = {setting}")
        if setting == "on":  # as in a failover. Afterwards the gate must drop its read-only connections itself
            postgres.execute(
                f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{database}'"
            )

    call_through_an_outage(World(postgres_store, bank), lambda: read_only("on"), lambda: read_only("off"))


def allow_files_to_reach(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def test_sqlite_with_no_room_to_write_and_with_room_again(sqlite_store, bank):
    begin, end = lambda: allow_files_to_reach(0), lambda: allow_files_to_reach(resource.RLIM_INFINITY)
    in_a_child(call_through_an_outage, World(sqlite_store, bank), begin, end)


def test_sqlite_running_out_of_room_at_any_point_of_a_commit(sqlite_store, bank):
    def fill_up():
        with Desk(World(sqlite_store, bank)) as desk:
            told = {"first": desk.call("pay", "first")}
            for room in range(0, 200_000, 3000):
                allow_files_to_reach(os.path.getsize(f"{sqlite_store}-wal") + room)
                item = f"order-{room}"
                told[item] = desk.call("pay_after_hold" if room % 9000 == 0 else "pay_unchecked", item)
                allow_files_to_reach(resource.RLIM_INFINITY)
                eventually(lambda: not desk.cards(status="running"))
                desk.gate.ledger.driver.scrub()
            recover(desk)
            check_answers_were_true(desk, told)
            return {outcome.status for outcome in told.values()}

    assert in_a_child(fill_up) >= {"done", "refused"}


def test_sqlite_read_only_and_writable_again(bank, tmp_path):
    folder = private_folder()

    def as_an_ordinary_user():
        with Desk(World(str(tmp_path / "rehearsal.db"), bank)) as desk:  # it may not be able to import later
            desk.call("pay", "rehearsal")
            check_at_rest(desk)
        if unprivileged():
            os.setuid(folder.stat().st_uid)
        ledger = folder / "ledger.db"
        with Desk(World(str(ledger), bank)) as desk:
            told = {"before": desk.call("pay", "before")}
            desk.gate.close()  # a file that is open stays writable, whatever its mode becomes
            ledger.chmod(0o400)
            told["during"] = desk.call("pay", "during")
            assert_refused(told["during"])
            assert desk.gate.outcome(told["before"].id).status == "done"
            ledger.chmod(0o600)
            told["after"] = desk.call("pay", "after")
            assert told["after"].status == "done", told["after"].message
            check_answers_were_true(desk, told)

    try:
        in_a_child(as_an_ordinary_user)
    finally:
        shutil.rmtree(folder)


def test_postgresql_restarted_under_load(own_server, bank):
    world, told, enough = World(own_server.url(), bank, frozen=False, hold="30ms"), {}, threading.Event()

    def load(desk, thread):
        for number in count():
            if enough.wait(0.005):
                return
            item = f"order-{thread}-{number}"
            with desk.gate.run(tenant=f"tenant-{thread % 2}"):
                told[item] = desk.call(("pay", "pay_unchecked", "pay_after_hold")[number % 3], item)

    def wait_for_more(status):
        def so_far():
            return sum(outcome.status == status for outcome in list(told.values()))

        wanted = so_far() + 10
        eventually(lambda: so_far() >= wanted)

    with Desk(world, worker=True) as desk, ThreadPoolExecutor(4) as pool:
        loads = [pool.submit(load, desk, thread) for thread in range(4)]
        try:
            for mode in ("immediate", "fast", "immediate"):
                wait_for_more("done")
                own_server.stop(mode)
                wait_for_more("refused")
                own_server.start()
            wait_for_more("done")
        finally:
            enough.set()
        for finished in loads:
            finished.result()
        eventually(lambda: not desk.cards(status=OPEN))  # with no person, and no jump of the clock
        check_answers_were_true(desk, told)


@pytest.mark.parametrize("stays_down", [False, True], ids=["blip", "outage"])
@pytest.mark.parametrize("lands", [False, True], ids=["lost", "landed"])
@pytest.mark.parametrize("tool", ["pay_unchecked", "pay_after_hold"])
def test_a_caller_is_told_the_truth_when_a_commit_is_cut(postgres_store, bank, monkeypatch, tool, lands, stays_down):
    monkeypatch.setattr(keeper, "TICK", 3600)  # so that every commit is the call's own
    with proxy_to(postgres_store) as proxy, Desk(World(proxy.url, bank)) as desk:
        desk.gate.work()
        told = {}
        for number in count():
            proxy.cut(number, lands=lands, stays_down=stays_down)
            told[f"order-{number}"] = desk.call(tool, f"order-{number}")
            proxy.mend()
            desk.gate.close()
            if not proxy.cuts:
                break
        expected = ["refused", "done", "done"] if tool == "pay_unchecked" else ["unknown", "held"]
        assert [outcome.status for outcome in told.values()] == expected
        assert not desk.cards(status=["running", "unknown"])
        if tool == "pay_after_hold":
            again = desk.call(tool, "order-0")
            assert (again.status, again.repeat) == ("held", lands)
        recover(desk)
        check_answers_were_true(desk, told)


@pytest.mark.parametrize("lands", [False, True], ids=["lost", "landed"])
@pytest.mark.parametrize("name", ["approve", "retry_after_lost_request", "compensation", "plan_that_unwinds", "purge"])
def test_a_cut_at_any_commit_of_a_path_repeats_nothing_and_leaves_nothing_stuck(
    postgres_store, bank, monkeypatch, name, lands
):
    monkeypatch.setattr(keeper, "TICK", 3600)
    path = PATHS[name]
    with proxy_to(postgres_store) as proxy:
        for number in count():
            with Desk(World(proxy.url, bank)) as desk:
                desk.gate.work()
                proxy.cut(number, lands=lands, stays_down=True)
                with suppress(LedgerUnavailable):
                    path.play(desk, "order-7", first_time=True)
                proxy.mend()
                desk.gate.close()  # which writes the records that were put off
                check_safety(desk)
                for _ in range(2):
                    path.play(desk, "order-7", first_time=False)
                    recover(desk)
                check_at_rest(desk)
            if not proxy.cuts:
                break
    assert number >= 3
