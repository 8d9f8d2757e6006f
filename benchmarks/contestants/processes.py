"""What takes a process of its own: imports, commands, the hook, replay and the API."""

import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.contestant import Contestant, expect, stopwatch
from benchmarks.contestants.desk import actions, open_desk
from benchmarks.racing import RIVALS_PYTHON
from stayhand import Operator

_STAYHAND = [sys.executable, "-m", "stayhand"]


def _run(*command, given=None):
    """Seconds, and standard output."""
    seconds, ended = stopwatch(subprocess.run, command, input=given, capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(f"{command} ended with {ended.returncode}: {ended.stderr}")
    return seconds, ended.stdout


def statement(store, code, rival=False):
    """Timed inside a new interpreter, without its start."""
    script = f"import time; start = time.perf_counter(); {code}; print(time.perf_counter() - start)"
    python = RIVALS_PYTHON if rival else sys.executable
    return Contestant(lambda key, text: float(_run(python, "-c", script)[1]), has_effect=False)


def _on_a_request(store, act, leaves):
    """Times `act(outcome)` on a new request for approval, and then withdraws it, so that they do not pile up."""
    gate, tool = open_desk(store, worker=False, route="approve")
    operator = Operator("approver", store=gate.ledger)

    def call(key, text):
        outcome = tool(key, text)
        seconds, answer = act(outcome)
        expect(outcome.id in answer, True)
        expect(gate.outcome(outcome.id).status, leaves)
        operator.cancel(outcome.id)
        return seconds

    return Contestant(call, recorded=actions("cancelled"), has_effect=False)


def command(store, name):
    def act(outcome):
        return _run(*_STAYHAND, name, *([] if name == "list" else [outcome.id]))

    return _on_a_request(store, act, "ready" if name == "approve" else "awaiting_approval")


def api(store, name):
    """Over a kept connection to a real `stayhand console`."""
    import httpx2

    from tests.postgres_server import free_port

    _run(*_STAYHAND, "users", "add", "approver", "--role", "approver", "--no-password")
    token, port = _run(*_STAYHAND, "users", "token", "approver")[1].strip(), free_port()
    console = subprocess.Popen([*_STAYHAND, "console", "--port", str(port)], stdout=subprocess.PIPE)
    console.stdout.readline()  # it speaks once it is listening
    address, headers = f"http://127.0.0.1:{port}/api/v1", {"Authorization": f"Bearer {token}"}
    client = httpx2.Client(base_url=address, headers=headers, trust_env=False, timeout=60)

    def act(outcome):
        start = time.perf_counter()
        if name == "approve":
            response = client.post(f"/actions/{outcome.id}/approve", json={"digest": outcome.digest})
        else:
            response = client.get("/actions?status=awaiting_approval" if name == "list" else f"/actions/{outcome.id}")
        expect(console.poll(), None)
        return time.perf_counter() - start, response.raise_for_status().text

    return _on_a_request(store, act, "ready" if name == "approve" else "awaiting_approval")


def stop(store):
    gate, tool = open_desk(store, worker=False, route="approve")
    gate.work()
    operator = Operator("approver", store=gate.ledger)

    def call(key, text):
        seconds, _ = _run(*_STAYHAND, "stop", "--reason", key)
        expect(tool(key, text).code, "stopped")
        operator.resume()
        return seconds

    return Contestant(call, has_effect=False)


def hook(store, tool):
    """The event before a tool, through the command that `stayhand hook install` sets up."""
    project = Path("project").absolute()
    project.mkdir()

    def call(key, text):
        given, decision = {
            "Read": ({"file_path": str(project / key)}, None),
            "Write": ({"file_path": str(project / key), "content": text}, None),
            "Bash": ({"command": f"git push --force origin {key}", "description": text}, "ask"),
        }[tool]
        event = {"hook_event_name": "PreToolUse", "session_id": key, "cwd": str(project)}
        event |= {"tool_name": tool, "tool_use_id": key, "tool_input": given}
        seconds, answer = _run(sys.executable, "-m", "stayhand.hook", given=json.dumps(event))
        expect(json.loads(answer or "{}").get("hookSpecificOutput", {}).get("permissionDecision"), decision)
        return seconds

    return Contestant(
        call, recorded=None if tool == "Read" else "SELECT count(*) FROM stayhand_actions", has_effect=False
    )


def replay(store, runs):
    """Seconds for each call, with the start of the process. Half are reads; the others run, are held or ask."""
    tiers = [{"when": "size(effect.strangers) > 0", "route": "approve"}, {"route": "hold"}]
    tools = {
        "search": {"kind": "read"},
        "note": {"kind": "undoable", "route": "run"},
        "send": {"kind": "final", "effect": {"recipients": ["args.to"]}, "tiers": tiers},
    }
    Path("policy.yaml").write_text(json.dumps({"known": ["*@example.com"], "tools": tools}))
    steps = [("search", None)] * 5 + [("note", None)] * 3 + [("send", "a@example.com"), ("send", "b@example.net")]

    def call(key, text):
        with Path("runs.jsonl").open("w") as file:
            for run in range(runs):
                calls = [
                    {"tool": tool, "arguments": {"to": to, "text": f"{run} {step} {text}"}}
                    for step, (tool, to) in enumerate(steps)
                ]
                print(json.dumps({"calls": calls}), file=file)
        seconds, _ = _run(*_STAYHAND, "replay", "runs.jsonl", "--policy", "policy.yaml", "--decisions", "out.jsonl")
        routes = [json.loads(line)["route"] for line in Path("out.jsonl").read_text().splitlines()]
        expect(routes, (["run"] * 8 + ["hold", "approve"]) * runs)
        return seconds / len(routes)

    return Contestant(call, has_effect=False)
