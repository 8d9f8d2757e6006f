"""LangChain and LangGraph: `create_agent(..., middleware=[GateMiddleware(gate)])`."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

try:
    from langchain.agents.middleware import AgentMiddleware
except ModuleNotFoundError:
    raise ImportError("the LangChain adapter needs an extra: install stayhand[langchain]") from None
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Interrupt, interrupt
from pydantic import BaseModel, ValidationError

from stayhand.adapters.adopting import ToolReportedError, adopt, adopt_handled, is_guarded, is_write, with_handler
from stayhand.adapters.bridge import CUT_SHORT, Bridge, Reply, Wait, cut_off, no_such_tool
from stayhand.gate import tool as gated
from stayhand.gate.gate import Gate
from stayhand.gate.identities import conversation

Result = ToolMessage | Command[Any]

_STOP_REASONS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")  # each provider has its own


class GateMiddleware(AgentMiddleware[Any, Any]):
    """Guards every tool. `tools` registers undeclared ones now, for a worker that never runs the agent."""

    def __init__(self, gate: Gate, *, wait: Wait = "return", tools: Iterable[BaseTool | gated.Hook] = ()) -> None:
        super().__init__()
        self._gate, self._bridge = gate, Bridge(gate, "langgraph", wait)
        for tool in tools:
            if isinstance(tool, BaseTool):
                self._adopt(tool)
            else:
                adopt(gate, tool.__name__, tool)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]) -> Result:
        if request.tool is None or _was_cut_off(request):
            return _result(request, cut_off() if request.tool else no_such_tool(request.tool_call["name"]))
        (tool, swapped), results = self._adopt(request.tool), []

        def handle(arguments: dict[str, Any]) -> Any:
            results.append(handler(_one_try(request, tool, arguments)))
            return _content(results[-1], tool)

        def run() -> Any:
            if swapped:
                return handler(request.override(tool=swapped))
            arguments = _arguments(request)
            if isinstance(arguments, ToolMessage):
                return arguments
            self._gate.call(request.tool_call["name"], with_handler(arguments, handle, conversation(request.runtime)))
            return results[-1] if results else None

        while (reply := self._bridge.call(tool, request.tool_call["id"], run)).pauses:
            self._decide(interrupt(reply.pause))
        return _result(request, reply)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        if request.tool is None or _was_cut_off(request):
            return _result(request, cut_off() if request.tool else no_such_tool(request.tool_call["name"]))
        (tool, swapped), results = self._adopt(request.tool), []

        async def handle(arguments: dict[str, Any]) -> Any:
            results.append(await handler(_one_try(request, tool, arguments)))
            return _content(results[-1], tool)

        async def run() -> Any:
            if swapped:
                return await handler(request.override(tool=swapped))
            arguments = _arguments(request)
            if isinstance(arguments, ToolMessage):
                return arguments
            handled = with_handler(arguments, handle, conversation(request.runtime))
            await self._gate.call_async(request.tool_call["name"], handled)
            return results[-1] if results else None

        while (reply := await self._bridge.call_async(tool, request.tool_call["id"], run)).pauses:
            await asyncio.to_thread(self._decide, interrupt(reply.pause))
        return _result(request, reply)

    def _adopt(self, tool: BaseTool) -> tuple[gated.Tool | None, BaseTool | None]:
        """The gate's tool, and a copy of LangChain's that leads to it, if it has one function to replace."""
        fields = ("func", "coroutine") if type(tool) in (StructuredTool, Tool) else ()
        functions = {field: function for field in fields if (function := getattr(tool, field))}
        if len(functions) != 1:
            return adopt_handled(self._gate, tool.name), None
        [(field, function)] = functions.items()
        adopted = adopt(self._gate, tool.name, function)
        return adopted.tool, tool if is_guarded(function) else tool.model_copy(update={field: adopted.function})

    def _decide(self, answer: object) -> None:
        """An answer names its action, because the calls of one ToolNode share their interrupts."""
        if isinstance(answer, Mapping) and "reject" in answer:
            self._bridge.reject(answer["reject"], answer.get("reason"))
        elif isinstance(answer, Mapping) and "approve" in answer:
            self._bridge.approve(answer["approve"])


def wake(interrupts: Iterable[Interrupt]) -> Command[Any]:
    """Resumes without deciding anything. A call whose action still waits pauses again."""
    ours = [each for each in interrupts if isinstance(each.value, dict) and "stayhand" in each.value]
    return Command(resume={each.id: "wake" for each in ours})


def _arguments(request: ToolCallRequest) -> dict[str, Any] | ToolMessage:
    """As the tool will read them: a rule must not see "true" where the tool gets True."""
    given, schema = request.tool_call["args"], request.tool and request.tool.tool_call_schema
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        return given
    try:
        read = schema.model_validate(given)
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        return _error(request, f"The arguments are not valid, so nothing was done. {problems}")
    return given | {name: value for name, value in read if type(value) in (bool, int, float, str)}


def _was_cut_off(request: ToolCallRequest) -> bool:
    state = request.state
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    for message in reversed(messages) if isinstance(messages, list) else ():
        if isinstance(message, AIMessage):
            said = message.response_metadata
            return any(str(said.get(key)).lower() in CUT_SHORT for key in _STOP_REASONS)
    return False


def _one_try(request: ToolCallRequest, tool: gated.Tool | None, arguments: dict[str, Any]) -> ToolCallRequest:
    """Middleware listed after the gate runs inside its attempt, where a retry would repeat a write unseen."""
    request, tries = request.override(tool_call={**request.tool_call, "args": arguments}), itertools.count()
    if request.tool is None or not is_write(tool):
        return request

    def once(invoke: gated.Hook) -> gated.Hook:
        def first_only(*args: Any, **kwargs: Any) -> Any:
            if next(tries):
                raise ToolReportedError("the first try raised an error, and another could repeat its effect")
            return invoke(*args, **kwargs)

        return first_only

    own = request.tool
    return request.override(tool=own.model_copy(update={"invoke": once(own.invoke), "ainvoke": once(own.ainvoke)}))


def _content(result: Result, tool: gated.Tool | None) -> Any:
    if not isinstance(result, ToolMessage):
        return None
    if result.status == "error" and is_write(tool):  # LangChain caught the exception, so the gate has not seen it
        raise ToolReportedError(result.text)
    return result.content


def _result(request: ToolCallRequest, reply: Reply) -> Result:
    value, call = reply.value, request.tool_call
    if reply.text is None or isinstance(value, Command | list):  # a command carries its own message
        return value  # type: ignore[no-any-return]
    artifact = value.artifact if isinstance(value, ToolMessage) else None
    status = "error" if reply.is_error else "success"
    return ToolMessage(reply.text, name=call["name"], tool_call_id=call["id"], artifact=artifact, status=status)


def _error(request: ToolCallRequest, text: str) -> ToolMessage:
    return ToolMessage(text, name=request.tool_call["name"], tool_call_id=request.tool_call["id"], status="error")
