"""One MCP server over stdio, reached by the official client directly or through a proxy."""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

from benchmarks.contestant import Contestant, effect, expect
from benchmarks.contestants.desk import actions
from benchmarks.racing import RIVALS_PYTHON

_POLICY = {
    "budget": {"per_run": 10**9},
    "tools": {"read": {"kind": "read"}, "write": {"kind": "final", "route": "run", "repeatable": True}},
}
_SERVER = """
from mcp.server import MCPServer

server = MCPServer("benchmark", log_level="ERROR")

async def answer(key: str, text: str):
    return key

server.tool("read")(answer)
server.tool("write")(answer)
server.run()
"""
# With a client that stays connected, which is FastMCP at its quickest.
_FASTMCP = """
import asyncio, sys
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

async def main():
    async with Client(StdioTransport(sys.argv[1], sys.argv[2:])) as server:
        await create_proxy(server).run_async(show_banner=False, log_level="ERROR")

asyncio.run(main())
"""
_RELAY = """
import json, sqlite3, subprocess, sys, threading

log = sqlite3.connect("relay.db", isolation_level=None, check_same_thread=False)
log.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (line)")

def copy(lines, to):
    with to:
        for line in lines:
            json.loads(line)
            if RECORDS:
                log.execute("INSERT INTO log VALUES (?)", (line,))
            to.write(line)
            to.flush()

server = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
threading.Thread(target=copy, args=(server.stdout, sys.stdout.buffer)).start()
copy(sys.stdin.buffer, server.stdin)
"""
_PROXIES = {
    None: [],
    "relay": [sys.executable, "-c", f"RECORDS = False{_RELAY}"],
    "recording relay": [sys.executable, "-c", f"RECORDS = True{_RELAY}"],
    "fastmcp": [str(RIVALS_PYTHON), "-c", _FASTMCP],
    "stayhand": [sys.executable, "-m", "stayhand", "mcp", "--policy", "policy.yaml", "--name", "benchmark", "--"],
}
_connections = []


def proxy_command(*words):
    """`stayhand mcp`, with what it says of each waiting call kept out of the benchmark's output."""
    return ["sh", "-c", 'exec "$@" 2>>proxy.log', "sh", sys.executable, "-m", "stayhand", "mcp", *words]


async def connect(target, **options):
    """A client that stays connected to a URL, a server object, or a command that it starts."""
    if isinstance(target, list):
        target = StdioServerParameters(command=target[0], args=target[1:], env=dict(os.environ))
    connected = asyncio.get_running_loop().create_future()

    async def stay_connected():
        async with Client(target, **options) as client:
            connected.set_result(client)
            await asyncio.Event().wait()

    _connections.append(asyncio.create_task(stay_connected()))  # a client belongs to the task that opened it
    done, _ = await asyncio.wait([connected, _connections[-1]], timeout=120, return_when=asyncio.FIRST_COMPLETED)
    return done.pop().result()


async def through(store, proxy=None, tool="read"):
    Path("policy.yaml").write_text(json.dumps(_POLICY))
    client = await connect([*_PROXIES[proxy], sys.executable, "-c", _SERVER])

    async def call(key, text):
        expect((await client.call_tool(tool, {"key": key, "text": text})).content[0].text, key)
        effect()

    return Contestant(call_async=call, recorded=actions() if tool == "write" else None)
