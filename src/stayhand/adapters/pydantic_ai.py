"""Pydantic AI: `Agent(..., capabilities=[GateCapability(gate)])`."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

try:
    from pydantic_ai import ApprovalRequired, DeferredToolRequests, DeferredToolResults, RunContext, Tool
except ModuleNotFoundError:
    raise ImportError("the Pydantic AI adapter needs an extra: install stayhand[pydantic-ai]") from None
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ToolReturn, ToolReturnPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, ToolsetTool, WrapperToolset
from pydantic_ai.toolsets.function import FunctionToolsetTool

from stayhand.adapters.adopting import adopt, adopt_handled, is_guarded, with_handler
from stayhand.adapters.bridge import PAUSING, Bridge, Reply, Wait
from stayhand.gate.gate import Gate
from stayhand.gate.tool import Hook

_WAKE = {"stayhand": "wake"}


class GateCapability(AbstractCapability[Any]):
    """Guards every tool. `tools` registers undeclared ones now, for a worker that never runs the agent."""

    def __init__(self, gate: Gate, *, wait: Wait = "return", tools: Iterable[Tool[Any] | Hook] = ()) -> None:
        self._bridge = Bridge(gate, "pydantic-ai", wait)
        for tool in tools:
            adopt(gate, *((tool.name, tool.function) if isinstance(tool, Tool) else (tool.__name__, tool)))

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedToolset(toolset, self._bridge)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """A denied call never reaches its tool, and its action would otherwise wait on, or be released."""
        parts = [part for part in request_context.messages[-1].parts if isinstance(part, ToolReturnPart)]
        if denied := {part.tool_call_id: str(part.content) for part in parts if part.outcome == "denied"}:
            await asyncio.to_thread(self._bridge.reject_calls, lambda _, call_id: denied.get(call_id))
        return request_context


def wake(requests: DeferredToolRequests) -> DeferredToolResults:
    """Resumes without deciding anything. A call whose action still waits pauses again."""
    ours = [call_id for call_id, metadata in requests.metadata.items() if "stayhand" in metadata]
    return DeferredToolResults(approvals=dict.fromkeys(ours, True), metadata=dict.fromkeys(ours, _WAKE))


@dataclass
class _GatedToolset(WrapperToolset[Any]):
    bridge: Bridge

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if ctx.tool_call_metadata == _WAKE:  # and so no approval for the tool's own question either
            ctx = replace(ctx, tool_call_approved=tool.tool_def.kind == "unapproved")
            approved = False
        else:
            approved = ctx.tool_call_approved
        reply = await self._call(name, tool_args, ctx, tool)
        if approved and await asyncio.to_thread(self._record_approval, reply, ctx.tool_call_id):
            reply = await self._call(name, tool_args, ctx, tool)
        if reply.pauses:
            raise ApprovalRequired(metadata=reply.pause)
        if reply.text is not None and isinstance(reply.value, ToolReturn):
            return replace(reply.value, return_value=reply.text)
        return reply.for_model

    def _record_approval(self, reply: Reply, call_id: str | None) -> bool:
        bridge = self.bridge
        if reply.outcome and not reply.resumed:  # `override_args` has made it another call
            for action in bridge.actions(PAUSING):
                if action.id != reply.outcome.id and bridge.call_id(action) == call_id:
                    bridge.reject(action.id, "its arguments were replaced")
        return bridge.approve_call(reply)

    async def _call(self, name: str, arguments: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Reply:
        bridge, call_tool = self.bridge, self.wrapped.call_tool
        schema = _function_schema(tool)
        if schema and (is_guarded(schema.function) or _passes_tools_on(self.wrapped, tool)):
            gated, function = adopt(bridge.gate, name, schema.function)
            swapped = _calling(tool, replace(schema, function=function).call)
            return await bridge.call_async(gated, ctx.tool_call_id, lambda: call_tool(name, arguments, ctx, swapped))

        async def run() -> Any:
            handled = with_handler(arguments, lambda decided: call_tool(name, decided, ctx, tool), ctx.conversation_id)
            return (await bridge.gate.call_async(name, handled)).result

        return await bridge.call_async(adopt_handled(bridge.gate, name), ctx.tool_call_id, run)


def _function_schema(tool: Any) -> Any:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    return getattr(tool.call_func, "__self__", None) if isinstance(tool, FunctionToolsetTool) else None


def _calling(tool: Any, call: Hook) -> Any:
    if hasattr(tool, "source_tool"):
        return replace(tool, source_tool=_calling(tool.source_tool, call))
    return replace(tool, call_func=call)


def _passes_tools_on(toolset: AbstractToolset[Any], tool: Any) -> bool:
    """Any other toolset may look its function up afresh, and so miss the guarded one."""
    if not type(toolset).__module__.startswith(("pydantic_ai.toolsets", "pydantic_ai.agent")):
        return False
    if isinstance(toolset, CombinedToolset):
        return _passes_tools_on(tool.source_toolset, tool.source_tool)
    if isinstance(toolset, WrapperToolset):
        return _passes_tools_on(toolset.wrapped, tool)
    return toolset is tool.toolset
