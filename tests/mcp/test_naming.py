"""Servers that share a command, and differ in the key that they are given."""

import os

import pytest

from stayhand.mcp import wire
from stayhand.mcp.naming import gate_name
from tests.mcp.guarding import stayhand
from tests.mcp.talking import fixture_server, outcome, received

PAY = ["npx", "-y", "@acme/server-pay"]


def with_key(key, **more):
    return os.environ | {"PAYMENTS": key, **more}


def test_a_name_follows_the_folder_the_variables_and_the_headers(tmp_path, monkeypatch):
    names = [gate_name(PAY)]
    assert names[0].startswith("pay-")
    for incidental in ("PATH", "TERM_SESSION_ID", "SSH_AUTH_SOCK", "CLAUDE_CODE_SESSION_ID", "STAYHAND_OPERATOR"):
        monkeypatch.setenv(incidental, "another")
    for habit in ("VIRTUAL_ENV", "CONDA_PREFIX", "NVM_BIN", "EDITOR"):
        monkeypatch.setenv(habit, "another")
    assert gate_name(PAY) == names[0]
    monkeypatch.chdir(tmp_path)
    names.append(gate_name(PAY))
    monkeypatch.setenv("ANYTHING", "live")
    names.append(gate_name(PAY))
    names += [gate_name(["https://example.com/mcp"], {"authorization": key}) for key in ("test", "live")]
    assert len(set(names)) == 5


@pytest.mark.parametrize(
    ("command", "counted"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem ~/docs", {"HOME"}),
        ("/usr/bin/npx @modelcontextprotocol/server-memory@latest", {"HOME", "MEMORY_FILE_PATH"}),
        ("uvx mcp-server-git", {"HOME", "GIT_DIR"}),
        ("/opt/bin/mcp-server-sqlite --db-path a.db", {"HOME"}),
        ("uvx mcp-server-github", None),
        ("npx @acme/server-filesystem", None),
        ("docker run mcp-server-git", None),
    ],
)
def test_a_reference_server_is_named_by_only_the_variables_that_it_reads(monkeypatch, command, counted):
    variables, changed = {"HOME", "GIT_DIR", "MEMORY_FILE_PATH", "AWS_PROFILE"}, set()
    for variable in variables:
        before = gate_name(command.split())
        monkeypatch.setenv(variable, "another")
        changed |= {variable} if gate_name(command.split()) != before else set()
    assert changed == (counted or variables)


def test_another_key_neither_joins_nor_carries_out_an_action_and_a_restart_does(start, person):
    tools = {"environment": {"kind": "final"}}
    first = start(tools, env=with_key("test", TERM_SESSION_ID="1")).greet()
    waiting = outcome(first.call("environment"))["id"]
    first.close()
    person.approve(waiting)

    live = start(tools, "--name", "live", env=with_key("live")).greet()
    other = outcome(live.call("environment"))
    assert (other["id"] != waiting, other["status"]) == (True, "awaiting_approval")
    assert person.approve(other["id"]).wait(60).status == "done"
    live.close()
    assert person.show(waiting).status == "ready"

    start(tools, env=with_key("test", TERM_SESSION_ID="2")).greet()
    assert '"PAYMENTS": "test"' in wire.text_of(person.show(waiting).wait(60).result)


def test_an_undo_from_a_shell_gets_only_the_environment_that_the_action_had(start, server_log, tmp_path, monkeypatch):
    seen = tmp_path / "seen"
    server = ["sh", "-c", f'echo "$PAYMENTS$LIVE_MODE" > {seen}; exec "$@"', "sh", *fixture_server(server_log)]
    tools = {"write": {"kind": "undoable", "undo": {"tool": "delete"}, "undo_if": "true"}}
    client = start(tools, server=server, env=with_key("sk-test-1234")).greet()
    undo = "undo", outcome(client.call("write"))["id"], "--", *server
    client.close()

    assert "PAYMENTS" in stayhand(*undo).stderr
    monkeypatch.setenv("PAYMENTS", "live")
    assert "another environment" in stayhand(*undo).stderr
    assert len(received(server_log)) == 1

    monkeypatch.setenv("PAYMENTS", "sk-test-1234")
    monkeypatch.setenv("LIVE_MODE", "1")
    seen.unlink()
    assert stayhand(*undo).stdout.startswith("Undone")
    assert seen.read_text() == "sk-test-1234\n"
    assert "sk-test-1234" not in stayhand("audit", "export").stdout + stayhand("show", "--json", undo[1]).stdout


@pytest.mark.parametrize(
    ("header", "server", "problem"),
    [("A: $NO_SUCH_TOKEN", "server", "$NO_SUCH_TOKEN"), ("A: b", "server", "at a URL")],
)
def test_a_header_that_would_not_arrive_is_refused(header, server, problem):
    refused = stayhand("mcp", "--header", header, "--", server)
    assert (refused.returncode, problem in refused.stderr) == (2, True)
