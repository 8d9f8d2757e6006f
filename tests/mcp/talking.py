"""Starting the proxy as a user would, and talking to it line by line."""

import json
import queue
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from stayhand.mcp import wire
from tests.waiting import eventually

OWN_TOOLS = {"action_status", "cancel_action", "undo_action", "commit_action", "repeat_action"}
RUNS_ALONE = {"kind": "final", "route": "run", "repeatable": True}
STATELESS = {wire.REVISION: wire.STATELESS_REVISION, wire.CAPABILITIES: {}}


def fixture_server(log):
    return [sys.executable, "-S", str(Path(__file__).with_name("fixture_server.py")), str(log)]


def proxied(server, *options):
    return [sys.executable, "-m", "stayhand", "mcp", *map(str, options), "--", *server]


def policy_file(folder, tools, **more):
    path = folder / "policy.yaml"
    path.write_text(json.dumps({"budget": {"per_run": 100000}, "tools": tools, **more}))
    return path


def received(log, method="tools/call"):
    messages = map(json.loads, log.read_text().splitlines()) if log.exists() else []
    return [message for message in messages if message.get("method") == method]


def outcome(response):
    return response["result"]["_meta"]["stayhand/outcome"]


@contextmanager
def over_http(server, folder, *options):
    """Gives the URL."""
    errors = folder / f"http-{time.monotonic_ns()}.log"
    with errors.open("wb") as file, subprocess.Popen(proxied(server, "--port", 0, *options), stderr=file) as process:
        try:
            eventually(lambda: "/mcp\n" in errors.read_text() or process.poll() is not None)
            assert process.poll() is None, errors.read_text()
            yield re.search(r"serving \S+ at (\S+)", errors.read_text())[1]
        finally:
            process.terminate()
    assert "Traceback" not in errors.read_text(), errors.read_text()


class Client:
    def __init__(self, command, **options):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        self._messages, self._last_id = queue.SimpleQueue(), 0
        threading.Thread(target=self._read, daemon=True).start()

    def greet(self, **capabilities):
        self.request("initialize", protocolVersion="2025-11-25", capabilities=capabilities, clientInfo={})
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self

    def send(self, message):
        self.process.stdin.write((message if isinstance(message, str) else json.dumps(message)).encode() + b"\n")
        self.process.stdin.flush()

    def next(self):
        return self._messages.get(timeout=60)

    def begin(self, method, **params):
        self._last_id += 1
        self.send(wire.request(self._last_id, method, params))
        return self._last_id

    def request(self, method, **params):
        self.begin(method, **params)
        return self.next()

    def call(self, name, arguments=None, **params):
        return self.request("tools/call", name=name, arguments=arguments or {}, **params)

    def close(self):
        self.process.stdin.close()
        return self.process.wait(60)

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                self._messages.put(json.loads(line))
        self._messages.put(None)
