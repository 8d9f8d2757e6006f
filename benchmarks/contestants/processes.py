"""What takes a process of its own: imports, the stop, the hook and replay."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.contestant import Contestant, expect, stopwatch
from benchmarks.contestants.desk import open_desk
from benchmarks.racing import RIVALS_PYTHON
from stayhand import Operator


def _run(*command, given=None):
    """Seconds, and standard output."""
    seconds, ended = stopwatch(subprocess.run, command, input=given, capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(f"{command} ended with {ended.returncode}: {ended.stderr}")
    return seconds, ended.stdout


def command(*words, given=None):
    return _run(sys.executable, "-m", "stayhand", *words, given=given)


def hook_event(project, key, name, tool, **fields):
    event = {"hook_event_name": name, "session_id": key, "cwd": str(project), "tool_name": tool, "tool_use_id": key}
    return _run(sys.executable, "-m", "stayhand.hook", given=json.dumps(event | fields))


def statement(store, code, rival=False):
    """Timed inside a new interpreter, without its start."""
    script = f"import time; start = time.perf_counter(); {code}; print(time.perf_counter() - start)"
    python = RIVALS_PYTHON if rival else sys.executable
    return Contestant(lambda key, text: float(_run(python, "-c", script)[1]), has_effect=False)


def stop(store):
    gate, tool = open_desk(store, worker=False, route="approve")
    gate.work()
    operator = Operator("approver", store=gate.ledger)

    def call(key, text):
        seconds, _ = command("stop", "--reason", key)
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
        seconds, answer = hook_event(project, key, "PreToolUse", tool, tool_input=given)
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
        seconds, _ = command("replay", "runs.jsonl", "--policy", "policy.yaml", "--decisions", "out.jsonl")
        routes = [json.loads(line)["route"] for line in Path("out.jsonl").read_text().splitlines()]
        expect(routes, (["run"] * 8 + ["hold", "approve"]) * runs)
        return seconds / len(routes)

    return Contestant(call, has_effect=False)
