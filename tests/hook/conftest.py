import itertools
import json
from typing import NamedTuple

import msgspec
import pytest

from stayhand import Operator
from stayhand.hook.events import After, Before, End, Failed, Prompt
from stayhand.hook.session import handle
from stayhand.ledger import actions, outbox
from stayhand.ledger.store import Ledger

_ids = itertools.count()


class Use(NamedTuple):
    tool: str
    id: str
    decision: str | None
    reason: str


class Host:
    """Sends the events that Claude Code would, and runs nothing."""

    def __init__(self, folder, store, clock=None):
        self.store, self.clock, self.policy, self.session = store, clock, None, "session-1"
        self.project, self.transcript = folder / "project", folder / "transcript.jsonl"
        self.project.mkdir(exist_ok=True)

    def use_policy(self, policy):
        self.policy = str(self.project / "policy.yaml")
        (self.project / "policy.yaml").write_text(policy if isinstance(policy, str) else json.dumps(policy))

    def send(self, kind, **fields):
        event = kind(session_id=self.session, cwd=str(self.project), transcript_path=str(self.transcript), **fields)
        return handle(event, self.policy, self.store, self.clock)

    def before(self, tool, id=None, **given):
        id = id or f"toolu_{next(_ids)}_"
        told = self.send(Before, tool_name=tool, tool_use_id=id, tool_input=given).get("hookSpecificOutput", {})
        return Use(tool, id, told.get("permissionDecision"), told.get("permissionDecisionReason", ""))

    def bash(self, command, id=None):
        return self.before("Bash", id, command=command, description=f"Reworded {next(_ids)}")

    def after(self, use, **response):
        assert self.send(After, tool_name=use.tool, tool_use_id=use.id, tool_response=response) == {}

    def failed(self, use, error):
        assert self.send(Failed, tool_name=use.tool, tool_use_id=use.id, error=error) == {}

    def decline(self, use, source="user_reject"):
        message = {"content": [{"type": "tool_result", "tool_use_id": use.id, "is_error": True}]}
        entry = {"message": message, "permissionDecision": {"decision": "reject", "source": source}}
        with self.transcript.open("ab") as file:
            file.write(msgspec.json.encode(entry) + b"\n")

    def say(self, prompt):
        assert self.send(Prompt, prompt=prompt) == {}

    def end(self):
        self.send(End)

    def actions(self):
        with Operator("maria", store=self.store, clock=self.clock) as operator:
            operator.actions()  # applies whatever has lapsed
            return operator.ledger.read(lambda session: list(actions.scan(session)))

    def statuses(self):
        return [action.status for action in self.actions()]

    def pages(self):
        ledger = Ledger(self.store)
        try:
            return ledger.read(lambda session: outbox.pending(session, outbox.PAGE))
        finally:
            ledger.close()


@pytest.fixture(autouse=True)
def away_from_the_real_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "CLAUDE_PID"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def host(tmp_path, store, clock):
    return Host(tmp_path, store, clock)


@pytest.fixture
def local_host(tmp_path):
    """On the default ledger and the real clock, as the command line is."""
    return Host(tmp_path, str(tmp_path / "default.db"))
