import os
import signal
import subprocess
import sys
import time
from importlib import import_module

import pexpect
import pytest

from tests.cli.desk import desk, make_desk  # noqa: F401
from tests.command_line import stayhand

# ruff: noqa: F811 (imported fixtures)

COMMAND = [sys.executable, "-m", "stayhand"]
APP = """
import pathlib, time
from stayhand import Gate

gate = Gate("slow", worker=False)

@gate.tool("final")
def job():
    pathlib.Path("started").touch()
    while not pathlib.Path("finish").exists():
        time.sleep(0.02)
"""


@pytest.fixture
def app(tmp_path, monkeypatch, make_desk):
    (tmp_path / "slow_app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = import_module("slow_app")
    yield module
    module.gate.close()
    del sys.modules["slow_app"]


@pytest.mark.parametrize(("ending", "twice"), [(signal.SIGTERM, False), (signal.SIGINT, False), (signal.SIGINT, True)])
def test_a_signal_lets_the_worker_finish_and_a_second_does_not(app, tmp_path, ending, twice):
    outcome = app.job()
    assert "stayhand worker slow_app:gate" in stayhand("approve", outcome.id).out
    with subprocess.Popen([*COMMAND, "worker", "slow_app:gate"], stderr=subprocess.PIPE, text=True) as worker:
        try:
            while not (tmp_path / "started").exists():
                assert worker.poll() is None
                time.sleep(0.02)
            assert outcome.id in stayhand("stop").out
            worker.send_signal(ending)
            assert any("finishing" in line for line in worker.stderr)
            worker.send_signal(ending) if twice else (tmp_path / "finish").touch()
            assert "Traceback" not in worker.stderr.read()
            assert worker.wait() == (-ending if twice else 0)
        finally:
            worker.kill()
    assert app.gate.outcome(outcome.id).status == ("unknown" if twice else "done")


def test_once_does_what_is_due(app, tmp_path):
    (tmp_path / "finish").touch()
    stayhand("approve", (outcome := app.job()).id)
    assert stayhand("worker", "slow_app:gate", "--once", "--concurrency", 1).code == 0
    assert app.gate.outcome(outcome.id).status == "done"


def test_a_gate_that_cannot_be_loaded_is_explained(app, tmp_path):
    (tmp_path / "broken_app.py").write_text("\n{}['API_KEY']")
    for path, said in [("slow_app", "MODULE:GATE"), ("slow_app:gat", "`gate`"), ("broken_app:gate", "line 2")]:
        result = stayhand("worker", path)
        assert result.code == 2 and said in result.err


def test_purge_is_a_dry_run_unless_told(app, make_desk, clock):
    desk = make_desk(clock=clock)
    app.desk = desk.gate
    outcome = desk.call("archive", doc="d")
    assert stayhand("purge", "slow_app:desk", "--json").json["actions"] == []
    clock.advance(days=4)
    assert f"{outcome.id}  would purge" in stayhand("purge", "slow_app:desk").out and len(desk.did) == 1
    assert stayhand("purge", "slow_app:desk", "--execute").code == 0 and desk.did[-1] == ("shred", "d")
    desk.call("archive", doc="e")
    clock.advance(days=4)
    desk.purge_error = OSError("cut off")
    assert stayhand("purge", "slow_app:desk", "--execute").code == 1


def test_erase_needs_the_account_typed_at_a_terminal(desk):
    outcome = desk.call("ping", n=1)
    erase = ["erase", "cus_1", "--tenant", "acme"]
    assert subprocess.run([*COMMAND, *erase], input=b"cus_1\n", capture_output=True).returncode == 2
    assert stayhand("erase", "cus_1", "--yes").code == 2  # another tenant
    for typed, code in [("y", 1), ("cus_1", 0)]:
        child = pexpect.spawn(COMMAND[0], COMMAND[1:] + erase, timeout=120)
        child.expect("Type the account")
        child.sendline(typed)
        child.expect(pexpect.EOF)
        assert child.wait() == code
        assert stayhand("show", outcome.id, "--json").json["erased"] == (code == 0)


@pytest.mark.parametrize("command", [["list"], ["audit", "export"]])
def test_a_closed_pipe_is_quiet(desk, command):
    desk.refund()
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, *command], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert result.stderr == b""
