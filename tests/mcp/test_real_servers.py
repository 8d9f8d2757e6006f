"""The official clients and the reference servers: an allowed call matches a direct connection."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, types

from tests.mcp import servers
from tests.mcp.talking import OWN_TOOLS, RUNS_ALONE, outcome, policy_file, proxied
from tests.mcp.talking import Client as RawClient
from tests.waiting import eventually

READS = ("read_*", "list_*", "git_status", "git_diff_staged", "echo", "get-tiny-image")
POLICY = {**{name: {"kind": "read"} for name in READS}, "*": RUNS_ALONE}


def filesystem(folder):
    file = str(folder / "a.txt")
    return servers.filesystem(folder), [
        ("write_file", {"path": file, "content": "één\u2028twee\n"}),
        ("edit_file", {"path": file, "edits": [{"oldText": "twee", "newText": "drie"}]}),
        ("read_text_file", {"path": file}),
        ("read_text_file", {"path": str(folder / "missing")}),
        ("write_file", {"path": file}),
        ("edit_file", {"path": file, "edits": [{"oldText": "absent", "newText": ""}]}),
    ]


def memory(folder):
    entities = [{"name": "Ada", "entityType": "person", "observations": ["counts"]}]
    return servers.memory(folder / "memory.jsonl"), [("create_entities", {"entities": entities}), ("read_graph", {})]


def git(folder):
    subprocess.run(["git", "init", "-q", "-b", "main", folder], check=True)
    (folder / "a.txt").write_text("a\n")
    where = {"repo_path": str(folder)}
    return servers.git(folder), [("git_add", where | {"files": ["a.txt"]}), ("git_status", where)]


def sqlite(folder):
    return servers.sqlite(folder / "data.db"), [
        ("create_table", {"query": "CREATE TABLE t (n)"}),
        ("write_query", {"query": "INSERT INTO t VALUES (1), (2)"}),
        ("read_query", {"query": "SELECT * FROM t"}),
    ]


def everything(folder):
    return servers.everything(), [
        ("echo", {"message": "hello"}),
        ("get-tiny-image", {}),
        ("get-structured-content", {"location": "Chicago"}),
        ("get-resource-links", {"count": 2}),
    ]


def on_stdio(command):
    return StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))


def python_client(command, calls):
    def plain(model):
        return model.model_dump(mode="json", by_alias=True, exclude_none=True)

    async def talk():
        async with Client(on_stdio(command)) as client:
            offered = client.server_capabilities
            seen = {
                "tools": plain(await client.list_tools())["tools"],
                "rest": [client.protocol_version, plain(offered)],
            }
            seen["results"] = [plain(await client.call_tool(name, arguments)) for name, arguments in calls]
            seen["rest"] += [plain(await client.list_prompts())] if offered.prompts else []
            seen["rest"] += [plain(await client.list_resources())] if offered.resources else []
            return seen

    return asyncio.run(talk())


def typescript_client(command, calls):
    script = [servers.installed("node/bin/node"), Path(__file__).with_name("typescript_client.cjs")]
    environment = os.environ | {"NODE_PATH": str(servers.TOOLS / "node_modules")}
    job = json.dumps({"command": command, "calls": calls})
    return json.loads(subprocess.check_output([*script, job], env=environment))


@pytest.mark.parametrize("client", [python_client, typescript_client])
@pytest.mark.parametrize("server", [filesystem, memory, git, sqlite, everything])
def test_allowed_calls_match_a_direct_connection(client, server, tmp_path, person):
    folder = tmp_path / "served"
    folder.mkdir()
    direct = client(*server(folder))
    shutil.rmtree(folder)
    folder.mkdir()
    command, calls = server(folder)
    seen = client(proxied(command, "--policy", policy_file(tmp_path, POLICY)), calls)

    assert {tool["name"] for tool in seen["tools"][-5:]} == OWN_TOOLS
    del seen["tools"][-5:]
    added = [result.get("_meta", {}).pop("stayhand/outcome", None) for result in seen["results"]]
    for result, told in zip(seen["results"], added, strict=True):
        if told and told["status"] == "unknown":
            assert json.loads(result["content"].pop()["text"])["id"] == told["id"]
        if result.get("_meta") == {}:
            del result["_meta"]
    assert seen == direct
    done = {card.id for card in person.actions(status="done")}
    assert done
    assert {told["id"] for told in added if told and told["status"] == "done"} == done


def test_a_waiting_call_is_valid_under_the_output_schema_for_both_clients(tmp_path):
    command, calls = filesystem(tmp_path)
    for client in (python_client, typescript_client):
        (result,) = client(proxied(command, "--name", "files"), calls[:1])["results"]
        assert result["isError"]
        assert "Not done yet" in result["content"][0]["text"]
    assert not (tmp_path / "a.txt").exists()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_clients_user_approves_by_elicitation(tmp_path, person, mode):
    command, calls = git(tmp_path)

    async def approve(context, params):
        return types.ElicitResult(action="accept", content={"approve": "a.txt" in params.message})

    async def talk():
        async with Client(on_stdio(proxied(command)), mode=mode, elicitation_callback=approve) as client:
            return client.protocol_version, await client.call_tool(*calls[0])

    revision, result = asyncio.run(talk())
    assert (revision == "2026-07-28") == (mode == "auto")
    assert not result.is_error
    assert [card.status for card in person.actions()] == ["done"]


def test_a_write_gains_an_undo_call_that_works(tmp_path):
    (folder := tmp_path / "served").mkdir()
    (file := folder / "a.txt").write_text("before")

    async def talk():
        async with Client(on_stdio(proxied(servers.filesystem(folder), "--kit", "files"))) as client:
            written = await client.call_tool("write_file", {"path": str(file), "content": "after"})
            assert file.read_text() == "after"
            undo = json.loads(written.content[-1].text)["undo"]
            return await client.call_tool(undo["tool"], undo["arguments"])

    assert json.loads(asyncio.run(talk()).content[0].text)["status"] == "undone"
    assert file.read_text() == "before"


def test_a_run_goes_on_after_a_restart_until_a_person_takes_it_back(tmp_path, person):
    (folder := tmp_path / "served").mkdir()

    def write(name):
        client = RawClient(proxied(servers.filesystem(folder), "--kit", "files")).greet()
        told = outcome(client.call("write_file", {"path": str(folder / name), "content": name}))
        client.close()
        assert told["status"] == "done"
        return told["run"]

    run = write("a")
    assert write("b") == run
    stayhand = [sys.executable, "-m", "stayhand"]
    assert run in subprocess.check_output([*stayhand, "list", "--all"], text=True)
    subprocess.run([*stayhand, "undo", "--run", run], check=True)
    assert list(folder.iterdir()) == []
    assert write("a") != run


def test_a_real_task_is_followed_to_its_end(tmp_path, person):
    client = RawClient(proxied(servers.everything(), "--policy", policy_file(tmp_path, POLICY))).greet()
    client.begin("tools/call", name="simulate-research-query", arguments={"topic": "tides"}, task={"ttl": 120000})
    created = next(message for message in iter(client.next, None) if "id" in message)
    assert created["result"]["task"]["status"] == "working"
    assert "tides" in eventually(lambda: person.actions(status="done"))[0].result["content"][0]["text"]
    client.process.terminate()
    client.close()
