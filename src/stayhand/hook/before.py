"""The answer to PreToolUse. It is never `allow`, which would skip Claude Code's own permissions."""

from typing import Any

from stayhand.gate import external
from stayhand.gate.activation import activate
from stayhand.gate.gate import Gate
from stayhand.hook import HOST, STARTER_POLICY, gate_name, prompts, tool_names
from stayhand.hook.events import BEFORE, Before
from stayhand.hook.tools import declare
from stayhand.ledger import switches
from stayhand.model.errors import LedgerUnavailable
from stayhand.model.instants import Clock
from stayhand.model.outcome import Outcome
from stayhand.model.run import Run
from stayhand.model.status import WAITING
from stayhand.model.text import sentence, visible
from stayhand.policy.loading import load_policy


def decide(event: Before, policy: str | None, store: str | None, clock: Clock | None) -> dict[str, Any]:
    tool = event.tool_name
    with Gate(gate_name(policy), policy=policy or STARTER_POLICY, store=store, worker=False, clock=clock) as gate:
        tool_names.refuse_permission_patterns(gate.policy)
        if misspelt := tool_names.misspelt_rule(gate.policy, tool):
            external.doubt(gate, tool, misspelt)
        arguments = declare(gate, event, in_doubt=bool(misspelt))
        request = prompts.recall(event.session_id)
        facts = {"cwd": event.cwd, "permission_mode": event.permission_mode}
        with gate.run(id=event.session_id, request=request, facts=facts, rolling=True) as run:
            if gate.name != HOST and _every_hook_is_stopped(gate, tool, run):
                return _answer("deny", "Claude Code is stopped. Do not retry; tell the person you are working for.")
            host_should, outcome = external.admit(gate, tool, arguments, event.tool_use_id)
    if outcome.code == "ledger_unavailable":
        raise LedgerUnavailable(outcome.why[0] if outcome.why else outcome.message)
    if host_should == "run":
        return {}
    decision, reason = ("ask", _question(outcome)) if host_should == "ask" else ("deny", _denial(outcome))
    if misspelt:
        reason += (
            f" The policy has a rule for `{misspelt}` and none for `{tool}`: correct it if that is a typo, "
            f"or else give `{tool}` a rule of its own."
        )
    return _answer(decision, reason)


def _every_hook_is_stopped(gate: Gate, tool: str, run: Run) -> bool:
    """`stop --gate claude-code` must hold whichever policy a session happens to be under."""
    stop, _, known = gate.ledger.read(lambda session: switches.conditions(session, HOST, tool, run))
    if not known:  # or `stop` would warn that it has never seen that gate
        activate(gate.ledger, HOST, load_policy(STARTER_POLICY), None)
    return stop is not None and stop.gate == HOST  # a wider one stops this gate in the usual way


def _answer(decision: str, reason: str) -> dict[str, Any]:
    answer = {"permissionDecision": decision, "permissionDecisionReason": f"stayhand: {visible(reason)}"}
    return {"hookSpecificOutput": {"hookEventName": BEFORE, **answer}}


def _question(outcome: Outcome[Any]) -> str:
    """Where nobody can be asked, Claude Code gives this to the model, so it holds no rule and no fact."""
    return f"{sentence(outcome.record.decision.say)} A person must approve it ({outcome.id}).".strip()


def _denial(outcome: Outcome[Any]) -> str:
    if outcome.status not in WAITING:
        return outcome.message
    return (
        f"Not done yet: {outcome.id} is {outcome.status}, which this prompt cannot settle. Tell the person you are "
        f"working for; `stayhand show {outcome.id}` says more. Once it is cleared, make exactly the same call again."
    )
