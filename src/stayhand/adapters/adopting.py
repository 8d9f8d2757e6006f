"""Making a gate's tool of whatever an agent was given, declared or not."""

import functools
import inspect
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from stayhand.gate import agent_tools
from stayhand.gate.entry import tool_behind
from stayhand.gate.gate import Gate
from stayhand.gate.identities import Identity
from stayhand.gate.steps import is_async
from stayhand.gate.tool import Hook, Tool
from stayhand.model.errors import BadInput
from stayhand.model.outcome import Outcome

LIVE = "stayhand_live"
"""The parameter by which a stand-in is given what really does the work."""

_ORIGIN = "_stayhand_origin"
_registering = threading.Lock()


class Adopted(NamedTuple):
    tool: Tool | None  # none for stayhand's own tools, which answer for themselves
    function: Hook  # for the framework to call


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Handler:
    """Runs a tool that has no Python function of its own, given its arguments."""

    run: Callable[[dict[str, Any]], Any]
    conversation_id: Identity | None


class ToolReportedError(Exception):
    """A handled tool answered with an error. That does not prove that it changed nothing."""


def is_guarded(function: object) -> bool:
    return tool_behind(function) is not None or getattr(function, "__module__", None) == agent_tools.__name__


def is_write(tool: Tool | None) -> bool:
    return tool is not None and not tool.returns_value


def was_adopted(guarded: Hook) -> bool:
    return hasattr(guarded, _ORIGIN)


def adopt(gate: Gate, name: str, function: Hook) -> Adopted:
    """A plain function is registered as it is, so that any worker can run it from stored arguments.

    A closure or a method may hold one customer's objects, so each call brings its own, as a live object.
    """
    if is_guarded(function):
        return Adopted(tool_behind(function), function)
    if inspect.isfunction(function) and not function.__closure__ and "<" not in function.__qualname__:
        tool, live = _register(gate, name, function, lambda: function), {}
    else:
        tool, live = _register(gate, name, _code(function), lambda: _stand_in(function), LIVE), {LIVE: function}

    def gated(*args: Any, **kwargs: Any) -> Any:
        return _own_value(tool, tool.guarded(*args, **kwargs | live))

    async def gated_async(*args: Any, **kwargs: Any) -> Any:
        return _own_value(tool, await tool.guarded(*args, **kwargs | live))

    return Adopted(tool, _like(function, gated_async if tool.is_async else gated))


def adopt_handled(gate: Gate, name: str) -> Tool:
    """For a tool that only its framework can run. Call it with `with_handler(arguments, ...)`."""
    return _register(gate, name, Handler, lambda: _handled)


def with_handler(
    arguments: Mapping[str, Any], run: Callable[[dict[str, Any]], Any], conversation: Identity | None
) -> dict[str, Any]:
    return {**arguments, LIVE: Handler(run, conversation)}


def _handled(stayhand_live: Handler, **arguments: Any) -> Any:
    return stayhand_live.run(arguments)


def _register(gate: Gate, name: str, origin: object, make: Callable[[], Hook], *live: str) -> Tool:
    with _registering:
        if name not in gate.declared:
            vars(gate.tool(name=name, live=live)(make()))[_ORIGIN] = origin
        tool = gate.declared[name]
    if getattr(tool.guarded, _ORIGIN, None) != origin:
        raise BadInput(
            f"the gate already has another tool named {name}. Give the agent the guarded function "
            "(what @gate.tool returned, or gate.tools()), or rename one of the two"
        )
    return tool


def _code(function: Any) -> object:
    """What two closures, or two objects' methods, have in common if they are the same tool."""
    function = inspect.unwrap(getattr(function, "func", function))
    return getattr(function, "__code__", type(function))


def _stand_in(function: Hook) -> Hook:
    def stand_in(*args: Any, stayhand_live: Hook, **kwargs: Any) -> Any:
        return stayhand_live(*args, **kwargs)

    async def stand_in_async(*args: Any, stayhand_live: Hook, **kwargs: Any) -> Any:
        return await stayhand_live(*args, **kwargs)

    signature = inspect.signature(function)
    parameters = [*signature.parameters.values(), inspect.Parameter(LIVE, inspect.Parameter.KEYWORD_ONLY)]
    chosen = _like(function, stand_in_async if is_async(function) else stand_in)
    vars(chosen)["__signature__"] = signature.replace(parameters=sorted(parameters, key=lambda given: given.kind))
    return chosen


def _like(function: Hook, wrapper: Hook) -> Hook:
    if isinstance(function, functools.partial) or not inspect.isroutine(function):
        # These have no annotations of their own, and frameworks look there for a context parameter.
        inner = function.func if isinstance(function, functools.partial) else function.__call__  # type: ignore[operator]
        vars(functools.update_wrapper(wrapper, inner))["__signature__"] = inspect.signature(function)
        return wrapper
    return functools.update_wrapper(wrapper, function)


def _own_value(tool: Tool, returned: Any) -> Any:
    """The framework gets the tool's own value where there is one, since it may hold more than the model sees."""
    if tool.returns_value:
        return returned
    outcome: Outcome[Any] = returned
    return outcome.result if outcome.status == "done" and not outcome.repeat else outcome
