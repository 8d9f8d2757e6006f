"""The server's process: its environment, its output and its end."""

import json
import os
import shlex
import subprocess

import psutil
import pytest

from stayhand.mcp import wire
from tests.mcp.talking import RUNS_ALONE, fixture_server, outcome, proxied
from tests.waiting import eventually

READS = {"*": {"kind": "read"}}


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", ["close", "terminate", "kill"])
def test_no_descendant_outlives_the_proxy(start, server_log, ending):
    stubborn = ["sh", "-c", f"trap '' TERM; {shlex.join(fixture_server(server_log))}; sleep 120"]
    client = start(READS, server=stubborn).greet()
    client.call("spawn", {"alone": ending != "kill"})
    descendants = psutil.Process(client.process.pid).children(recursive=True)
    assert len(descendants) >= 3
    client.close() if ending == "close" else getattr(client.process, ending)()
    client.process.wait(60)
    eventually(lambda: not any(map(is_alive, descendants)))


def test_the_child_gets_the_environment_without_our_secrets(start):
    given = {"FIXTURE_TOKEN": "theirs", "STAYHAND_SECRET_KEY": "k" * 32, "STAYHAND_SLACK__BOT_TOKEN": "xoxb-ours"}
    given["STAYHAND_SLACK__TEAM_ID"] = "T1"
    given["STAYHAND_SLACK__SIGNING_SECRET"] = "ours"
    seen = json.loads(wire.text_of(start(READS, env=os.environ | given).greet().call("environment")["result"]))
    assert seen["FIXTURE_TOKEN"] == "theirs"
    assert not [name for name in seen if name.startswith("STAYHAND_")]


def test_stray_output_blocks_nothing_even_if_nobody_reads_it(start):
    client = start(READS, stderr=subprocess.PIPE).greet()
    assert wire.text_of(client.call("noisy")["result"]) == "noisy"
    assert client.close() == 0
    client.process.stderr.close()


def test_a_death_mid_call_is_unknown(start, person):
    client = start({"die": RUNS_ALONE}).greet()
    assert outcome(client.call("die"))["status"] == "unknown"
    assert client.process.wait(60) == 1
    assert [card.status for card in person.actions()] == ["unknown"]


def test_a_missing_server_is_named():
    ended = subprocess.run(proxied(["no-such-server"]), capture_output=True, text=True, input="")
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "cannot start the server `no-such-server`" in ended.stderr
