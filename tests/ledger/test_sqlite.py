import os
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import apsw
import pytest

from stayhand import Gate, LedgerUnavailable, Operator
from stayhand.ledger.store import Ledger


def payer(store):
    gate, paid = Gate("desk", policy={"tools": {"pay": {"route": "run"}}}, store=store, worker=False), []

    @gate.tool("final", repeatable=True)
    def pay(order: int) -> None:
        paid.append(order)

    return gate, pay, paid


def test_every_file_of_the_ledger_is_its_owner_s_alone_whatever_the_umask(tmp_path):
    folder, umask = tmp_path / "new", os.umask(0)
    gate, pay, _ = payer(folder / "ledger.db")
    try:
        with gate:
            pay(1)
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.iterdir()]}
    finally:
        os.umask(umask)
    assert modes == {"new": 0o700, "ledger.db": 0o600, "ledger.db-wal": 0o600, "ledger.db-shm": 0o600}


def test_a_ledger_made_in_an_empty_file_is_its_owner_s_alone(tmp_path):
    path = tmp_path / "touched.db"
    path.touch()
    path.chmod(0o644)
    gate, pay, _ = payer(path)
    with gate:
        assert pay(1).status == "done"
        assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob("touched.db*")} == {0o600}


def test_a_ledger_made_through_a_link_is_its_owner_s_alone(tmp_path):
    (tmp_path / "link.db").symlink_to(tmp_path / "real.db")
    gate, pay, _ = payer(tmp_path / "link.db")
    with gate:
        assert pay(1).status == "done"
    assert stat.S_IMODE((tmp_path / "real.db").stat().st_mode) == 0o600


def test_health_names_a_file_that_others_can_read(sqlite_store):
    with Operator("maria", store=sqlite_store) as maria:
        maria.switches()
        assert maria.ledger.driver.health() == []
        os.chmod(sqlite_store, 0o644)
        assert "chmod 600" in maria.ledger.driver.health()[0]


def test_commits_are_synced_to_the_disk(sqlite_store):
    ledger = Ledger(sqlite_store)
    settings = ledger.transact(None, lambda s: s.query("PRAGMA synchronous") + s.query("PRAGMA journal_mode"))
    ledger.close()
    assert settings == [(2,), ("wal",)]


@pytest.mark.parametrize(
    "content", [b"tools:\n  pay: {route: run}\n" * 50, b"{}\n"], ids=["a policy", "shorter than a header"]
)
def test_a_file_that_is_no_database_refuses_calls_and_is_left_as_it_was(sqlite_store, content):
    Path(sqlite_store).write_bytes(content)
    gate, pay, paid = payer(sqlite_store)
    with gate:
        outcome = pay(1)
        assert (outcome.status, outcome.code, paid) == ("refused", "ledger_unavailable", [])
        with pytest.raises(LedgerUnavailable, match="not a database"):
            Operator("maria", store=gate.ledger).actions()
        assert Path(sqlite_store).read_bytes() == content
        os.remove(sqlite_store)
        assert pay(1).status == "done"


def test_a_folder_in_place_of_the_file_refuses_calls(tmp_path):
    gate, pay, paid = payer(tmp_path)
    with gate:
        assert (pay(1).code, paid) == ("ledger_unavailable", [])


@pytest.mark.parametrize("damage", ["overwritten", "cut short"])
def test_a_corrupt_file_refuses_calls_until_it_is_put_back(sqlite_store, damage):
    gate, pay, paid = payer(sqlite_store)
    with gate:
        pay(1)
    path = Path(sqlite_store)
    whole = path.read_bytes()
    path.write_bytes(whole[:8192] + (b"\xff" * (len(whole) - 8192) if damage == "overwritten" else b""))
    with gate:
        assert (pay(2).code, paid) == ("ledger_unavailable", [1])
        path.write_bytes(whole)
        assert (pay(3).status, paid) == ("done", [1, 3])


def test_no_call_is_recorded_in_a_file_that_has_been_deleted(sqlite_store, tmp_path):
    gate, pay, paid = payer(sqlite_store)
    with gate:
        pay(1)
        for file in tmp_path.glob("ledger.db*"):
            file.unlink()
        assert (pay(2).code, pay(3).code, paid) == ("ledger_unavailable", "ledger_unavailable", [1])
    assert list(tmp_path.glob("ledger.db*")) == []


def test_a_gate_follows_a_ledger_that_is_replaced_under_it(sqlite_store, tmp_path):
    gate, pay, _ = payer(sqlite_store)
    with Operator("maria", store=tmp_path / "other.db") as maria:
        maria.stop()
    with gate:
        pay(1)
        for file in tmp_path.glob("ledger.db*"):
            file.unlink()
        (tmp_path / "other.db").rename(sqlite_store)
        assert pay(2).code == "stopped"


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.sshfs"])
def test_a_network_file_system_is_refused_but_not_a_local_disk_mounted_within_it(tmp_path, monkeypatch, kind):
    mounts = {"/": "ext4", tmp_path / "share": kind, tmp_path / "share/local": "xfs"}
    table = [SimpleNamespace(mountpoint=str(place), fstype=fstype) for place, fstype in mounts.items()]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: table)
    (tmp_path / "link").symlink_to(tmp_path / "share")
    with pytest.raises(LedgerUnavailable, match=rf"network file system \({kind}\)"):
        Operator("maria", store=tmp_path / "link/ledger.db").actions()
    assert not (tmp_path / "share").exists()
    for place in ("share/local", "shared"):
        with Operator("maria", store=tmp_path / place / "ledger.db") as maria:
            assert maria.actions() == []


def test_upkeep_lets_a_quiet_ledger_write_over_its_wal_rather_than_grow_it(sqlite_store):
    gate, pay, _ = payer(sqlite_store)
    sizes = []
    with gate:
        for batch in range(6):
            with gate.run():
                assert {pay(batch * 100 + order).status for order in range(10)} == {"done"}
            gate.ledger.driver.tidy()
            sizes.append(os.path.getsize(f"{sqlite_store}-wal"))
    assert sizes[-1] < 2 * sizes[1]


def test_an_erasure_waits_for_another_connection_s_checkpoint(sqlite_store, monkeypatch):
    monkeypatch.setattr("stayhand.gate.keeper.TICK", 3600)
    gate, pay, _ = payer(sqlite_store)
    checkpointing, go_on, sleep = threading.Event(), threading.Event(), time.sleep
    with gate, ThreadPoolExecutor(1) as pool:
        pay(1)
        writer, other = apsw.Connection(sqlite_store), apsw.Connection(sqlite_store)
        other.pragma("journal_mode")  # which opens the WAL
        writer.execute("BEGIN IMMEDIATE")  # a full checkpoint waits for this, with the checkpoint lock in hand
        other.set_busy_handler(lambda tries: checkpointing.set() or go_on.wait(60))
        checkpoint = pool.submit(other.wal_checkpoint, mode=apsw.SQLITE_CHECKPOINT_FULL)
        assert checkpointing.wait(60)
        writer.close()
        monkeypatch.setattr(time, "sleep", lambda seconds: go_on.set() or sleep(seconds))
        try:
            gate.ledger.driver.scrub()
        finally:
            go_on.set()
        checkpoint.result()
        other.close()
        assert os.path.getsize(f"{sqlite_store}-wal") == 0
