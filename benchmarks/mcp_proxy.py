"""The time that a proxy adds to one tool call over stdio: ours, and FastMCP's, which guards nothing.

    python benchmarks/mcp_proxy.py [FOLDER]

The ledger goes in FOLDER (default: the current one), so put it on the disk that you would really use.
FastMCP comes from `.ci/install-mcp`. Exit 1 if a target is missed.
"""

import asyncio
import json
import os
import random
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

from mcp import Client, StdioServerParameters

from stayhand import Operator

ROUNDS, CALLS = 11, 100
TARGETS = {"stayhand, read": 0.25, "stayhand, recorded write": 0.5}
FASTMCP_PYTHON = Path(__file__).parents[1] / ".tools/mcp/git/bin/python"
POLICY = {
    "policy": "benchmark",
    "budget": {"per_run": 1_000_000},
    "tools": {"read": {"kind": "read"}, "write": {"kind": "final", "route": "run", "repeatable": True}},
}
SERVER = """
from mcp.server import MCPServer

server = MCPServer("benchmark", log_level="ERROR")

async def answer(text: str):
    return "ok"

server.tool("read")(answer)
server.tool("write")(answer)
server.run()
"""
# With a client that stays connected, which is FastMCP at its quickest.
FASTMCP = """
import asyncio, sys
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

async def main():
    async with Client(StdioTransport(sys.argv[1], sys.argv[2:])) as server:
        await create_proxy(server).run_async(show_banner=False, log_level="ERROR")

asyncio.run(main())
"""


async def one_round(client, tool):
    times = []
    for _ in range(CALLS):
        text = random.randbytes(250).hex()
        start = time.perf_counter()
        result = await client.call_tool(tool, {"text": text})
        times.append((time.perf_counter() - start) * 1000)
        assert result.content[0].text == "ok", result
    return median(times)


async def measure(folder):
    (folder / "policy.yaml").write_text(json.dumps(POLICY))
    server = [sys.executable, "-c", SERVER]
    ours = [
        sys.executable,
        "-m",
        "stayhand",
        "mcp",
        "--policy",
        folder / "policy.yaml",
        "--store",
        folder / "ledger.db",
    ]
    paths = {
        "direct": (server, "read"),
        "FastMCP": ([FASTMCP_PYTHON, "-c", FASTMCP, *server], "read"),
        "stayhand, read": ([*ours, "--name", "reads", "--", *server], "read"),
        "stayhand, recorded write": ([*ours, "--name", "writes", "--", *server], "write"),
    }
    async with AsyncExitStack() as stack:
        clients, rounds = {}, {name: [] for name in paths}
        for name, (command, tool) in paths.items():
            process = StdioServerParameters(command=str(command[0]), args=list(map(str, command[1:])))
            clients[name] = await stack.enter_async_context(Client(process))
            await one_round(clients[name], tool)  # to warm up
        for _ in range(ROUNDS):
            for name in random.sample(list(paths), len(paths)):
                rounds[name].append(await one_round(clients[name], paths[name][1]))
    with Operator("benchmark", store=folder / "ledger.db") as operator:
        assert len(operator.actions(status="done")) == (ROUNDS + 1) * CALLS
    return rounds


def main():
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else ".") as folder:
        rounds = asyncio.run(measure(Path(folder).absolute()))
    added = {name: median(times) - median(rounds["direct"]) for name, times in rounds.items()}
    print(f"{'':26}{'median ms':>10}{'rounds':>14}{'added ms':>10}{'of FastMCP':>12}{'target':>8}")
    for name, times in rounds.items():
        spread, target = f"{min(times):.2f}-{max(times):.2f}", f"{TARGETS[name]:.0%}" if name in TARGETS else ""
        share = added[name] / added["FastMCP"]
        print(f"{name:26}{median(times):10.2f}{spread:>14}{added[name]:10.2f}{share:12.0%}{target:>8}")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    return any(added[name] > share * added["FastMCP"] for name, share in TARGETS.items())


if __name__ == "__main__":
    sys.exit(main())
