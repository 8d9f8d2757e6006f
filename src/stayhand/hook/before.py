"""The answer to PreToolUse. It is never `allow`, which would skip Claude Code's own permissions."""

from typing import Any

from stayhand.gate import external
from stayhand.gate.gate import Gate
from stayhand.hook import GATE, STARTER_POLICY, prompts
from stayhand.hook.events import BEFORE, Before
from stayhand.hook.tools import declare
from stayhand.model.errors import LedgerUnavailable
from stayhand.model.instants import Clock
from stayhand.model.outcome import Outcome
from stayhand.model.status import WAITING
from stayhand.model.text import sentence, visible


def decide(event: Before, policy: str | None, store: str | None, clock: Clock | None) -> dict[str, Any]:
    with Gate(GATE, policy=policy or STARTER_POLICY, store=store, worker=False, clock=clock) as gate:
        arguments = declare(gate, event)
        facts = {"cwd": event.cwd, "permission_mode": event.permission_mode}
        with gate.run(id=event.session_id, request=prompts.recall(event.session_id), facts=facts, rolling=True):
            host_should, outcome = external.admit(gate, event.tool_name, arguments, event.tool_use_id)
    if outcome.code == "ledger_unavailable":
        raise LedgerUnavailable(outcome.why[0] if outcome.why else outcome.message)
    if host_should == "run":
        return {}
    decision, reason = ("ask", _question(outcome)) if host_should == "ask" else ("deny", _denial(outcome))
    answer = {"permissionDecision": decision, "permissionDecisionReason": f"stayhand: {visible(reason)}"}
    return {"hookSpecificOutput": {"hookEventName": BEFORE, **answer}}


def _question(outcome: Outcome[Any]) -> str:
    """Where nobody can be asked, Claude Code gives this to the model, so it holds no rule and no fact."""
    return f"{sentence(outcome._action.decision.say)} A person must approve it ({outcome.id}).".strip()


def _denial(outcome: Outcome[Any]) -> str:
    if outcome.status not in WAITING:
        return outcome.message
    return (
        f"Not done yet: {outcome.id} is {outcome.status}, which this prompt cannot settle. Tell the person you are "
        f"working for; `stayhand show {outcome.id}` says more. Once it is cleared, make exactly the same call again."
    )
