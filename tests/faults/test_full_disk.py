"""A file system that is really full: a small one in memory, which only root can mount."""

import errno
import shutil
import subprocess
from contextlib import suppress

import psycopg
import pytest

from tests import postgres_server
from tests.conftest import need
from tests.faults.desk import Desk, World
from tests.faults.invariants import recover
from tests.faults.test_outages import assert_refused, call_through_an_outage, check_answers_were_true
from tests.waiting import eventually


@pytest.fixture
def disk():
    folder = postgres_server.private_folder()
    try:
        command = ["mount", "-t", "tmpfs", "-o", f"size=96m,mode=700,uid={folder.stat().st_uid}", "tmpfs", folder]
        if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
            pytest.skip("this user cannot mount a file system")
        yield folder
        subprocess.run(["umount", "--lazy", folder], check=True)
    finally:
        folder.rmdir()


@pytest.fixture
def server(disk, monkeypatch):
    need("initdb", "postgresql")
    (home := disk / "server").mkdir()
    shutil.chown(home, disk.stat().st_uid)
    monkeypatch.setattr(postgres_server, "private_folder", lambda: home)
    server = postgres_server.PostgresServer()
    yield server
    with suppress(subprocess.CalledProcessError):  # it may have died
        server.stop()


def fill(disk):
    with (disk / "ballast").open("ab", buffering=0) as ballast, pytest.raises(OSError) as full:
        while True:
            ballast.write(bytes(2**20))
    assert full.value.errno == errno.ENOSPC


def test_postgresql_with_no_room_for_its_tables(server, disk, bank):
    with Desk(World(server.url(), bank)) as desk:
        told = {"first": desk.call("pay", "first")}
        for turn in range(12):  # tables grow at different times, so the failure meets different statements
            fill(disk)
            for number in range(200):
                item = f"order-{turn}-{number}"
                told[item] = desk.call("pay_after_hold" if (turn + number) % 3 == 0 else "pay_unchecked", item)
                if told[item].status == "refused":
                    break
            assert_refused(told[item])
            (disk / "ballast").unlink()
            eventually(lambda: not desk.cards(status="running"))
            told[f"after-{turn}"] = desk.call("pay", f"after-{turn}")
            assert told[f"after-{turn}"].status == "done"
        recover(desk)
        check_answers_were_true(desk, told)
        assert desk.person.audit.verify().problems == []


def test_postgresql_with_no_room_for_its_log(server, disk, bank):
    """The server then panics, and stays down until there is room."""

    def begin():
        fill(disk)
        with pytest.raises(psycopg.OperationalError):
            for _ in range(10):
                server.execute("SELECT pg_logical_emit_message(true, 'a', 'b'), pg_switch_wal()")

    def end():
        with suppress(subprocess.CalledProcessError):
            server.stop()
        (disk / "ballast").unlink()
        server.start()

    call_through_an_outage(World(server.url(), bank), begin, end)


def test_sqlite_with_no_room(disk, bank):
    store = str(disk / "ledger.db")
    call_through_an_outage(World(store, bank), lambda: fill(disk), (disk / "ballast").unlink)
