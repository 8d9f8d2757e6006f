"""The ways into the pipeline: a guarded function, and a call by name."""

import functools
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import msgspec

from stayhand.gate import agent_tools
from stayhand.gate.cases import refusal
from stayhand.gate.context import ActionView, views
from stayhand.gate.core import Core
from stayhand.gate.drivers import drive, drive_async
from stayhand.gate.pipeline import Given, guarded_call, refused, unavailable
from stayhand.gate.runs import run_for
from stayhand.gate.steps import Steps
from stayhand.gate.tool import NO_EFFECT, Tool
from stayhand.ledger import actions
from stayhand.ledger.session import Session
from stayhand.model.action import Call
from stayhand.model.errors import BadInput, LedgerUnavailable
from stayhand.model.outcome import Outcome
from stayhand.model.text import storable, visible
from stayhand.model.values import MAX_BYTES
from stayhand.oversight.lapses import lock_for


@dataclass(slots=True)
class Relay:
    """Passes a call id down to a guarded function, and its outcome back, through the framework that calls it."""

    tool: Tool | None
    call_id: str | None
    dry_run: bool = False
    outcome: Outcome[Any] | None = None
    inside: ActionView | None = field(default_factory=views.get)  # calls that the tool itself makes are not relayed


relays: ContextVar[Relay | None] = ContextVar("stayhand relay", default=None)


def tool_behind(function: object) -> Tool | None:
    """The tool of a guarded function, also through a bound method, a partial or `functools.wraps`."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "_stayhand_tool", None)


def _relayed(core: Core, tool: Tool, given: Given, call_id: str | None, dry_run: bool) -> Steps[Outcome[Any]]:
    relay = relays.get()
    if relay is None or relay.tool is not tool or relay.inside is not views.get() or dry_run:
        return (yield from guarded_call(core, tool, given, call_id=call_id, dry_run=dry_run))
    relay.outcome = yield from guarded_call(core, tool, given, call_id=relay.call_id, dry_run=relay.dry_run)
    return relay.outcome


def guard(core: Core, tool: Tool) -> Callable[..., Any]:
    """A function with the tool's name, parameters, docstring and async-ness."""

    def wrap(dry_run: bool) -> Callable[..., Any]:
        unwrap = tool.returns_value and not dry_run

        def steps(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Steps[Outcome[Any]]:
            if dry_run:
                tool.parameters.check_receiver(args)
            return _relayed(core, tool, lambda: tool.parameters.by_name(args, kwargs), None, dry_run)

        def guarded(*args: Any, **kwargs: Any) -> Any:
            outcome = drive(steps(args, kwargs))
            return outcome.unwrap() if unwrap else outcome

        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            outcome = await call_async(core, tool, steps(args, kwargs))
            return outcome.unwrap() if unwrap else outcome

        return guarded_async if tool.is_async else guarded

    function: Any = functools.wraps(tool.function)(wrap(dry_run=False))
    function.__name__, function.dry_run, function._stayhand_tool = tool.name, wrap(dry_run=True), tool
    return function  # type: ignore[no-any-return]


async def call_async(core: Core, tool: Tool | None, steps: Steps[Outcome[Any]]) -> Outcome[Any]:
    import asyncio

    if tool is not None:
        tool.home = asyncio.get_running_loop()
    return await drive_async(steps, functools.partial(_note_unheard, core))


def _note_unheard(core: Core, outcome: Outcome[Any]) -> None:
    """It happened, but its caller was cancelled first, and may well try again in other words."""

    def write(session: Session) -> None:
        action = actions.get(session, outcome.id)
        actions.save(session, action, action.but(unanswered=True), event="unheard")

    if outcome.status == "done" and outcome.id and outcome.kind != "read":
        core.ledger.transact(lock_for(outcome.record), write)


def call_by_name(core: Core, name: str, arguments: object, call_id: str | None, dry_run: bool) -> Steps[Outcome[Any]]:
    call_id = None if call_id is None else storable(str(call_id))
    if name in core.tools:
        return (yield from _relayed(core, core.tools[name], lambda: parse_arguments(arguments), call_id, dry_run))
    call = Call(gate=core.name, tool=visible(str(name)[:100]), run=run_for(core), effect=NO_EFFECT)
    try:
        if name not in agent_tools.HANDLERS or dry_run:
            return refused(core, call, refusal(core.policy, call, "out_of_scope", "there is no such tool"), dry_run)
        try:
            action_id = parse_arguments(arguments).get("action_id")
        except BadInput as error:
            return refused(core, call, refusal(core.policy, call, "invalid_arguments", str(error)))
    except LedgerUnavailable as error:
        return unavailable(core, call, error)
    return (yield from agent_tools.use(core, name, action_id))


def parse_arguments(arguments: object) -> Mapping[str, Any]:
    """Arguments that cannot be read are never taken for none: a rule would find nothing in them to object to."""
    if isinstance(arguments, str | bytes):
        if len(arguments) > MAX_BYTES:
            raise BadInput("the arguments are larger than 16 MiB")
        try:
            arguments = msgspec.json.decode(arguments)
        except RecursionError:
            raise BadInput("the arguments are nested deeper than 64 levels") from None
        except ValueError as error:
            raise BadInput(f"the arguments are not valid JSON ({error})") from None
    if not isinstance(arguments, Mapping) or not all(isinstance(name, str) for name in arguments):
        raise BadInput("the arguments must be a JSON object")
    return arguments
