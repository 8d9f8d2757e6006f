"""Streamable HTTP, in front of the proxy and behind it."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx2
import pytest
from mcp import Client

from stayhand.mcp import wire
from tests.mcp import servers
from tests.mcp.talking import RUNS_ALONE, STATELESS, fixture_server, outcome, over_http, policy_file, proxied, received
from tests.mcp.test_real_servers import on_stdio
from tests.postgres_server import free_port
from tests.waiting import eventually

CHAT, BACK_OFFICE = "c" * 32, "b" * 32
# The everything server has no option for its address, and would listen on every interface.
LOOPBACK_ONLY = (
    "data:text/javascript,import { Server } from 'node:net'; const { listen } = Server.prototype;"
    "Server.prototype.listen = function (port, ready) { return listen.call(this, port, '127.0.0.1', ready) }"
)
SDK_SERVER = """
import sys
from typing import Annotated
from mcp.server import MCPServer
from pydantic import Field

server = MCPServer("shop", log_level="ERROR")

@server.tool()
def ship(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return f"shipped to {region}"

server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
"""


@contextmanager
def listening(command, port, **options):
    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            eventually(is_up)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


def post(url, message, token=None, **headers):
    return httpx2.post(
        url, json=message, headers=headers | ({"authorization": f"Bearer {token}"} if token else {}), timeout=60
    )


def stateless(method, **params):
    return wire.request(1, method, {"_meta": STATELESS, **params})


def test_tokens_decide_who_a_caller_is(tmp_path, server_log, person, monkeypatch):
    monkeypatch.setenv("CHAT_TOKEN", CHAT)
    holders = {
        "chat": {"token": "$CHAT_TOKEN", "tenant": "acme", "account": "cus_1", "surface": "chat"},
        "office": {"token": BACK_OFFICE, "tenant": "globex", "surface": "office"},
    }
    (tokens := tmp_path / "tokens.yaml").write_text(json.dumps({"tokens": holders}))
    surfaces = {"chat": {"tools": ["write"]}, "office": {}}
    policy = policy_file(tmp_path, {"write": {"kind": "final"}, "environment": {"kind": "read"}}, surfaces=surfaces)
    with over_http(fixture_server(server_log), tmp_path, "--tokens", tokens, "--policy", policy) as url:
        assert urlsplit(url).hostname == "127.0.0.1"
        write = stateless("tools/call", name="write")
        assert [post(url, write, token).status_code for token in (None, "wrong")] == [401, 401]
        for header in ({"host": "elsewhere.example"}, {"origin": "https://elsewhere.example"}, {"origin": "null"}):
            assert post(url, write, CHAT, **header).status_code == 403
        assert post(url, write, CHAT, **{"mcp-name": "look"}).json()["error"]["code"] == wire.HEADER_MISMATCH
        assert person.actions() == []

        # A token's holder is the agent, so it neither answers its own requests nor picks its run.
        write["params"]["_meta"] = STATELESS | {wire.CAPABILITIES: {"elicitation": {}}, "stayhand/run": "mine"}
        told = outcome(post(url, write, CHAT).json())
        run = person.show(told["id"]).run
        assert (told["status"], run.id[:4]) == ("awaiting_approval", "mcp-")
        assert (run.actor, run.tenant, run.account, run.surface) == ("chat", "acme", "cus_1", "chat")
        look = stateless("tools/call", name="action_status", arguments={"action_id": told["id"]})
        assert outcome(post(url, look, BACK_OFFICE).json())["code"] == "out_of_scope"
        assert person.approve(told["id"]).wait(60).status == "done"

        environment = stateless("tools/call", name="environment")
        assert outcome(post(url, environment, CHAT).json())["code"] == "out_of_scope"
        assert CHAT not in wire.text_of(post(url, environment, BACK_OFFICE).json()["result"])
        listed = post(url, stateless("tools/list", cursor="rest"), CHAT).json()["result"]["tools"]
        assert [tool["name"] for tool in listed] == ["write"]

        hello = wire.request(1, "initialize", {"protocolVersion": "2025-11-25"})
        session = {"mcp-session-id": post(url, hello, CHAT).headers["mcp-session-id"]}
        ping = wire.request(2, "ping", {})
        assert [post(url, ping, token, **session).status_code for token in (CHAT, BACK_OFFICE)] == [200, 404]


@pytest.mark.parametrize("options", [[], ["--no-auth", "--host", "0.0.0.0"]])
def test_it_will_not_serve_openly_by_accident(server_log, options):
    ended = subprocess.run(proxied(fixture_server(server_log), "--port", 0, *options), capture_output=True, text=True)
    assert ended.returncode == 2
    assert "--tokens" in ended.stderr


def test_clients_with_no_session_keep_their_own_ids_and_cancel_by_hanging_up(tmp_path, server_log):
    policy = policy_file(tmp_path, {"*": {"kind": "read"}})
    slow = stateless("tools/call", name="slow", _meta=STATELESS | {"progressToken": "mine"})
    with over_http(fixture_server(server_log), tmp_path, "--no-auth", "--policy", policy) as url:
        with httpx2.stream("POST", url, json=slow, timeout=60) as response:
            lines = response.iter_lines()
            progress = json.loads(next(line for line in lines if line.startswith("data:"))[5:])
            assert progress["params"]["progressToken"] == "mine"
            assert post(url, stateless("tools/call", name="plain")).json()["id"] == slow["id"]
        (cancelled,) = eventually(lambda: received(server_log, "notifications/cancelled"))
        assert cancelled["params"]["requestId"] == received(server_log)[0]["id"]


def test_the_official_client_and_server_over_every_transport_and_revision(tmp_path, person):
    async def ship(target, mode):
        async with Client(target, mode=mode) as client:
            await client.list_tools()
            result = await client.call_tool("ship", {"region": "Zürich\u2028"})
            return client.protocol_version, result.structured_content

    port, policy = free_port(), ("--policy", policy_file(tmp_path, {"ship": RUNS_ALONE}))
    server = [sys.executable, "-c", SDK_SERVER]
    with (
        listening([*server, str(port)], port) as url,
        over_http([url], tmp_path, "--no-auth", *policy) as both_sides,
        over_http(server, tmp_path, "--no-auth", *policy) as in_front,
    ):
        for target in (both_sides, in_front, on_stdio(proxied([url], *policy))):
            for mode, revision in (("auto", "2026-07-28"), ("legacy", "2025-11-25")):
                assert asyncio.run(ship(target, mode)) == (revision, {"result": "shipped to Zürich\u2028"})
    assert [card.status for card in person.actions()] == ["done"] * 6


def test_a_server_that_has_gone_is_a_clean_failure(start, tmp_path, server_log):
    with over_http(fixture_server(server_log), tmp_path, "--no-auth") as url:
        client = start({"write": RUNS_ALONE}, server=[url]).greet()
        client.request("tools/list")
    assert outcome(client.call("write"))["status"] == "failed"


def test_the_conformance_suite_gives_the_same_results(tmp_path):
    def results(url, name):
        folder = tmp_path / name
        subprocess.run([*servers.node("conformance"), "server", "--url", url, "-o", folder], capture_output=True)
        checks = [check for file in folder.glob("*/checks.json") for check in json.loads(file.read_text())]
        return {check["id"]: check["status"] for check in checks if check["status"] != "INFO"}

    port, policy = free_port(), policy_file(tmp_path, {"*": RUNS_ALONE})
    node, *server = servers.everything("streamableHttp")
    with listening([node, "--import", LOOPBACK_ONLY, *server], port, env=os.environ | {"PORT": str(port)}) as url:
        direct = results(url, "direct")
        with over_http([url], tmp_path, "--no-auth", "--policy", policy) as guarded:
            through = results(guarded, "through")
    assert list(direct.values()).count("SUCCESS") >= 10
    # The one difference: the proxy checks the Host header, and this server does not.
    assert through == direct | {"localhost-host-rebinding-rejected": "SUCCESS"}
