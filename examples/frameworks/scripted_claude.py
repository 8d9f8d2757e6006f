"""A scripted model on loopback, for the real Claude Code binary.

    with MockModel(turns([("Bash", {"command": "ls"})], "All done.")) as model:
        subprocess.run([claude_binary(), "-p", "Go"], env=model.environment(home))
        model.results  # {tool_use_id: the text that the model was given}

A script is a function from a request's messages to a turn: a text, or a list of (tool, input) or (tool, input, id).
"""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path


def claude_binary():
    """The one that claude-agent-sdk carries, or None."""
    spec = find_spec("claude_agent_sdk")
    path = spec and Path(spec.origin).parent / "_bundled" / "claude"
    return str(path) if path and path.exists() else None


def turns(*script):
    """Plays the turn that the conversation has reached, so it also works for a resumed session."""
    return lambda messages: script[min(sum(m["role"] == "assistant" for m in messages), len(script) - 1)]


def text_of(content):
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)


class MockModel:
    def __init__(self, script):
        self.script, self.requests, self.results = script, [], {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def environment(self, home):
        """The whole environment. The SDK adds its `env` to os.environ, so empty that first."""
        Path(home).mkdir(parents=True, exist_ok=True)
        return {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(home),
            "CLAUDE_CONFIG_DIR": str(Path(home) / ".claude"),
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "not-a-key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def reply(self, request):
        """The content blocks. A request with no tools is the program's own housekeeping."""
        if not request.get("tools"):
            return [{"type": "text", "text": "OK"}]
        self.requests.append(request)
        for message in request["messages"]:
            for block in [] if isinstance(message["content"], str) else message["content"]:
                if block["type"] == "tool_result":
                    self.results[block["tool_use_id"]] = text_of(block.get("content", ""))
        turn = self.script(request["messages"])
        if isinstance(turn, str):
            return [{"type": "text", "text": turn}]
        return [
            {"type": "tool_use", "id": [*given, f"toolu_{len(self.requests)}_{n}"][0], "name": name, "input": input}
            for n, (name, input, *given) in enumerate(turn)
        ]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.partition("?")[0].endswith("/messages"):
            return self._send("application/json", json.dumps({"input_tokens": 1}))
        blocks = self.server.model.reply(request)
        message = {
            "id": f"msg_{os.urandom(8).hex()}",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": blocks,
            "stop_reason": "tool_use" if blocks[0]["type"] == "tool_use" else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }
        if not request.get("stream"):
            return self._send("application/json", json.dumps(message))
        events = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _events(message))
        return self._send("text/event-stream", events)

    def _send(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def _events(message):
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}
