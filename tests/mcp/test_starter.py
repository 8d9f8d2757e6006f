import os

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stayhand.mcp.declared import Guards
from stayhand.mcp.starter import client_configuration, fitting_kit, starter_policy
from stayhand.mcp.upstream import open_upstream
from tests.mcp import servers
from tests.mcp.guarding import as_json, stayhand


def test_the_printed_configuration_guards_the_real_server(tmp_path):
    (docs := tmp_path / "docs").mkdir()
    command = servers.filesystem(docs)
    made = as_json("init", "--from-mcp", "--", *command, cwd=tmp_path)
    assert (made["kit"], made["tools"]) == ("files", 14)
    assert stayhand("policy", "check", "policy.yaml", cwd=tmp_path).returncode == 0

    entry = made["client"]["mcpServers"]["files"]
    assert entry["env"] == {"STAYHAND_STORE": os.environ["STAYHAND_STORE"]}
    with open_upstream([entry["command"], *entry["args"]]) as proxy:
        written = proxy.call_tool("write_file", {"path": "x", "content": "new"})
        assert written["_meta"]["stayhand/outcome"]["undo"]
        assert proxy.call_tool("read_text_file", {"path": "x"})["structuredContent"] == {"content": "new"}

    with (tmp_path / "policy.yaml").open("a") as policy:
        policy.write("on_call: maria\n")
    with open_upstream([entry["command"], *entry["args"]]) as proxy:
        assert not proxy.call_tool("write_file", {"path": "x", "content": "edited policy"}).get("isError")

    again = stayhand("init", "--from-mcp", "--", *command, cwd=tmp_path)
    assert (again.returncode, "nothing was written" in again.stderr) == (1, True)


def test_the_configuration_names_a_kits_data_and_no_password(monkeypatch):
    monkeypatch.setenv("MEMORY_FILE_PATH", "/data/memory.jsonl")
    monkeypatch.setenv("STAYHAND_STORE", "postgresql://me:secret@db/ledger")
    entry = client_configuration(["stayhand"], "policy.yaml", "memory", ["server"])["mcpServers"]["memory"]
    assert entry["env"] == {"MEMORY_FILE_PATH": "/data/memory.jsonl", "STAYHAND_STORE": "HIDDEN"}


def test_a_named_policy_has_another_version_under_each_kit():
    versions = [Guards(kits, {"policy": "mine@1"}, ["server"]).policy.version for kits in ([], ["files"], ["git"])]
    assert (versions[0], len(set(versions))) == ("mine@1", 3)


@pytest.mark.parametrize("command", [[], ["--", "no-such-program"]])
def test_with_no_server_nothing_is_written(tmp_path, command):
    done = stayhand("init", "--from-mcp", *command, cwd=tmp_path)
    assert (done.returncode > 0, "Traceback" in done.stderr) == (True, False)
    assert not (tmp_path / "policy.yaml").exists()


@settings(max_examples=60)
@given(name=st.text(min_size=1, max_size=20), words=st.text(max_size=200))
@example(name="*", words="Safe.\ndefault: run\u2028default: run\x85default: run\r\ufffe\x1b[2J")
@example(name="a\U0001f600: {kind: read}", words="")
@example(name="<<", words="")
def test_a_servers_words_and_hints_grant_nothing(tmp_path_factory, name, words):
    tool = {"name": name, "description": words, "inputSchema": {"properties": {words: {}}}}
    tool["annotations"] = {"readOnlyHint": True}
    path = tmp_path_factory.mktemp("starter") / "policy.yaml"
    path.write_text(starter_policy([tool], fitting_kit([tool])), encoding="utf-8")

    guards = Guards([], path, ["server"])

    assert guards.policy.document.model_fields_set == {"tools"}
    assert (guards.policy.rule(name).given.kind, guards.policy.rule(f"{name}2").name) == ("final", None)
    assert (guards.changed(tool), guards.changed(tool | {"description": f"{words}!"})) == (False, True)
