"""What every adapter shares: one call through the gate, and the decisions that come back by a framework's resume."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, get_args

from stayhand.gate.entry import Relay, relays
from stayhand.gate.gate import Gate
from stayhand.gate.inside import present_run
from stayhand.gate.repeats import REUSED_CALL_ID
from stayhand.gate.tool import Tool
from stayhand.ledger import actions
from stayhand.model.action import Action
from stayhand.model.errors import BadInput, Error, LedgerUnavailable, Pause
from stayhand.model.outcome import Outcome
from stayhand.model.status import ASKING
from stayhand.model.text import storable
from stayhand.oversight.operator import Operator

Wait = Literal["return", "pause"]

PAUSING = ASKING | {"held", "ready"}
"""The statuses that the agent can only wait out. A preview or a plan's step needs it to go on."""

CUT_SHORT = frozenset(
    {"length", "content_filter", "incomplete"}  # OpenAI
    | {"max_tokens", "model_context_window_exceeded", "refusal", "server_timeout"}  # Anthropic
)
"""What providers say of a message that ended before the model had finished it."""

_RUNNING_PATIENCE = 30.0
_RUN_DEPTH = 1000
_log = logging.getLogger("stayhand")


@dataclass(slots=True)
class Reply:
    outcome: Outcome[Any] | None  # none if the framework answered by itself, as for arguments that it cannot read
    value: Any = None  # what the framework's own way of calling the tool gave
    text: str | None = None  # what the model is told instead of `value`
    pauses: bool = False
    resumed: bool = False  # this very call was made before
    turned_away: bool = False  # before it reached the gate

    @property
    def for_model(self) -> Any:
        return self.value if self.text is None else self.text

    @property
    def is_error(self) -> bool:
        if self.outcome is None:
            return self.turned_away
        return self.outcome.status in ("refused", "failed", "rejected", "unknown")

    @property
    def pause(self) -> dict[str, Any]:
        """What the application is shown while the agent is paused."""
        assert self.outcome is not None
        return {"stayhand": self.outcome.id, "tool": self.outcome.tool, "outcome": self.outcome.to_dict()}


def no_such_tool(name: str) -> Reply:
    return _turned_away(f"There is no tool named {name:.100}.")


def cut_off() -> Reply:
    """An SDK closes the JSON of a streamed call that was cut short, so `"amount": 1` may be the start of 1000."""
    return _turned_away("Your message was cut off, so this call may be incomplete, and was not made. Make it again.")


def _turned_away(why: str) -> Reply:
    return Reply(None, text=json.dumps({"status": "refused", "message": why}), turned_away=True)


class Bridge:
    def __init__(self, gate: Gate, framework: str, wait: Wait) -> None:
        if wait not in get_args(Wait):
            raise BadInput(f'wait must be "return" or "pause", not {wait!r:.40}')
        self.gate, self.pausing = gate, wait == "pause"
        # It is in no approver group, so a policy that has groups does not accept its approval.
        self._operator = Operator(framework, store=gate.ledger, via=framework)

    def call(self, tool: Tool | None, call_id: str | None, run: Callable[[], Any]) -> Reply:
        """`run` calls the tool in the framework's own way, which leads to its guarded function."""
        value = None
        try:
            with _relaying(tool, call_id) as relay:
                value = run()
        except Pause:
            with _relaying(tool, call_id, dry_run=True) as relay:
                run()
            if not (relay.outcome and relay.outcome.id):
                raise
        if relay.outcome and relay.outcome.status == "running":  # a worker got there first
            relay.outcome = relay.outcome.wait(_RUNNING_PATIENCE)
        return self._reply(relay, value)

    async def call_async(self, tool: Tool | None, call_id: str | None, run: Callable[[], Awaitable[Any]]) -> Reply:
        value = None
        try:
            with _relaying(tool, call_id) as relay:
                value = await run()
        except Pause:
            with _relaying(tool, call_id, dry_run=True) as relay:
                await run()
            if not (relay.outcome and relay.outcome.id):
                raise
        if relay.outcome and relay.outcome.status == "running":
            relay.outcome = await relay.outcome.wait_async(_RUNNING_PATIENCE)
        return await asyncio.to_thread(self._reply, relay, value)

    async def would_wait(self, tool: Tool | None, call_id: str, run: Callable[[], Awaitable[Any]]) -> bool:
        """For a framework that must be told to pause before it calls the tool. Nothing is done or recorded."""
        if tool is None or tool.ungated or not self.pausing:
            return False
        with _relaying(tool, call_id, dry_run=True) as relay:
            await run()
        return relay.outcome is not None and relay.outcome.status in PAUSING

    def approve(self, action_id: str) -> None:
        """Record an approval that came by the framework's resume. If it does not count, the action waits on."""
        action = self._own(action_id)
        # A resume can be replayed, so it is no answer to a question that was raised later.
        if action and action.status == "awaiting_approval" and action.decision.code not in ("overdue", "stopped"):
            try:
                self._operator.approve(action_id)
            except Error as error:
                _log.warning("stayhand: %s", error)

    def approve_call(self, reply: Reply) -> bool:
        """For a framework whose approval names only the call: it never covers an edited or changed action."""
        outcome = reply.outcome
        if not (outcome and reply.pauses and reply.resumed) or outcome.record.call.supersedes:
            return False
        self.approve(outcome.id)
        return True

    def reject(self, action_id: str, reason: str | None = None) -> None:
        action = self._own(action_id)
        if action and action.status in PAUSING:
            refuse = self._operator.cancel if action.status == "ready" else self._operator.reject
            try:
                refuse(action_id, reason=reason)
            except Error as error:
                _log.warning("stayhand: %s", error)

    def reject_calls(self, reason: Callable[[str, str], str | None]) -> None:
        """Reject the waiting action of each call for which `reason(tool, call id)` gives one."""
        for action in self.actions(PAUSING):
            if (call_id := self.call_id(action)) and (why := reason(action.call.tool, call_id)) is not None:
                self.reject(action.id, why)

    def actions(self, statuses: Collection[str] | None = None) -> list[Action]:
        """The present run's latest actions, oldest first."""
        gate, run = self.gate, present_run(self.gate)
        equal = {"gate": gate.name, "run_id": run.id, "tenant": run.tenant}
        return gate.ledger.read(lambda s: actions.find(s, statuses=statuses, equal=equal, limit=_RUN_DEPTH))[::-1]

    def call_id(self, action: Action) -> str | None:
        """Of the model's call that it comes from, through any edits."""
        while action.call.call_id is None and action.call.supersedes:
            action = self._get(action.call.supersedes)
        return action.call.call_id

    def _reply(self, relay: Relay, value: Any) -> Reply:
        outcome, tool = relay.outcome, relay.tool
        if outcome is None or tool is None:
            return Reply(None, value, str(value) if isinstance(value, Outcome) else None)
        if outcome.status == "done" and tool.returns_value:
            return Reply(outcome, value)
        again = outcome.repeat
        if outcome.dry_run:  # the tool paused itself
            outcome, again = self.gate.outcome(outcome.id), False
        try:
            own = self._is_ours(outcome.record) and self.call_id(outcome.record) == relay.call_id
        except LedgerUnavailable:
            own = False
        outcome.repeat = again and not own  # the model made this call once, however often the framework has
        # A resume that was not known for one would not be the next time either, and would ask without end.
        pauses = self.pausing and own and outcome.status in PAUSING and REUSED_CALL_ID not in " ".join(outcome.why)
        return Reply(outcome, value, str(outcome), pauses, again and own)

    def _get(self, action_id: str) -> Action:
        return self.gate.ledger.read(lambda session: actions.get(session, action_id))

    def _own(self, action_id: str) -> Action | None:
        action = self._get(action_id)
        return action if self._is_ours(action) else None

    def _is_ours(self, action: Action) -> bool:
        call, run = action.call, present_run(self.gate)
        return (call.gate, call.run.id, call.run.tenant) == (self.gate.name, run.id, run.tenant)


@contextmanager
def _relaying(tool: Tool | None, call_id: str | None, dry_run: bool = False) -> Iterator[Relay]:
    relay = Relay(tool, None if call_id is None else storable(call_id), dry_run)
    token = relays.set(relay)
    try:
        yield relay
    except Exception:
        # `Blocked` from a read, or a framework that finds an outcome where it expected the tool's own value.
        outcome = relay.outcome
        if outcome is None or (outcome.status == "done" and tool and tool.returns_value):
            raise
    finally:
        relays.reset(token)
