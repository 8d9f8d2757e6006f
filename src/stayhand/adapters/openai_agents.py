"""The OpenAI Agents SDK: `guard(agent, gate)`."""

import asyncio
import copy
import json
from collections.abc import Collection
from typing import Any, TypeVar

try:
    from agents import Agent, FunctionTool, Handoff, RunContextWrapper, RunState, Tool, ToolApprovalItem, function_tool
except ModuleNotFoundError:
    raise ImportError("the OpenAI Agents adapter needs an extra: install stayhand[openai-agents]") from None
from agents.tool import (
    _DEFAULT_FAILURE_HANDLED_ATTR,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from agents.tool_guardrails import ToolInputGuardrailData
from agents.util._approvals import evaluate_function_tool_approval
from openai.types.responses import ResponseFunctionToolCall

from stayhand.adapters.adopting import adopt, adopt_handled, is_write, with_handler
from stayhand.adapters.bridge import PAUSING, Bridge, Wait
from stayhand.adapters.openai_agents_mcp import Invoke, for_writes
from stayhand.gate.entry import parse_arguments
from stayhand.gate.gate import Gate
from stayhand.gate.identities import conversation
from stayhand.model.errors import BadInput

A = TypeVar("A", bound=Agent[Any])
S = TypeVar("S", bound=RunState[Any, Any])

FRAMEWORK = "openai-agents"


def guard(agent: A, gate: Gate, *, wait: Wait = "return", unguarded: Collection[str] = ()) -> A:
    """Guards, in place, the agent's function and MCP tools, and the agents that it hands off to or uses as tools.

    Hosted, shell and computer tools cannot be guarded: name them in `unguarded` to use them all the same.
    """
    _Guard(Bridge(gate, FRAMEWORK, wait), unguarded).take(agent)
    return agent


def wake(state: S, gate: Gate) -> S:
    """Lets the calls whose actions no longer wait go on, and decides nothing. Call it inside the same run."""
    bridge = Bridge(gate, FRAMEWORK, "pause")
    latest = {bridge.call_id(action): action for action in bridge.actions() if not action.superseded_by}
    for item in state.get_interruptions():
        action = latest.get(item.call_id)
        if action is None:
            if _can_only_be_refused(item):
                state.approve(item)
        elif action.status not in PAUSING or (action.status == "ready" and not action.stalled):
            state.approve(item)
    return state


def _can_only_be_refused(item: ToolApprovalItem) -> bool:
    """The SDK pauses a call whose arguments it cannot read, before the gate hears of it."""
    if not isinstance(item.raw_item, ResponseFunctionToolCall):
        return False
    try:
        return not isinstance(json.loads(item.raw_item.arguments or "{}"), dict)
    except ValueError:
        return True


class _Guard:
    def __init__(self, bridge: Bridge, unguarded: Collection[str]) -> None:
        self._bridge, self._unguarded = bridge, unguarded
        self._names: dict[str, str] = {}  # the SDK's name for each of the gate's tools

    def take(self, agent: Agent[Any]) -> None:
        if getattr(agent, "_stayhand_guarded", False):
            return
        base = type(agent)

        async def get_all_tools(agent: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
            self._take_handoffs(agent)
            tools = [self._guarded(tool, agent) for tool in await base.get_all_tools(agent, run_context)]
            if self._bridge.pausing:
                await asyncio.to_thread(self._record_rejections, run_context)
            return tools

        # A class of its own, because clones keep it, and MCP tools exist only once a run asks for them.
        agent.__class__ = type(base.__name__, (base,), {"get_all_tools": get_all_tools, "_stayhand_guarded": True})
        try:
            self._take_handoffs(agent)
            for tool in agent.tools:  # so that a worker has them, though it never runs the agent
                self._guarded(tool, agent)
        except BadInput:
            agent.__class__ = base
            raise

    def _take_handoffs(self, agent: Agent[Any]) -> None:
        for index, target in enumerate(agent.handoffs):
            if not isinstance(target, Handoff):
                self.take(target)
            elif not hasattr(target.on_invoke_handoff, "_stayhand_guarded"):
                agent.handoffs[index] = self._guarded_handoff(target)

    def _guarded_handoff(self, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def hand_off(context: RunContextWrapper[Any], arguments: str) -> Any:
            self.take(target := await handoff.on_invoke_handoff(context, arguments))
            return target

        if isinstance(known := handoff._agent_ref and handoff._agent_ref(), Agent):
            self.take(known)  # a resumed run starts there, with no handoff
        vars(hand_off)["_stayhand_guarded"] = True
        guarded = copy.copy(handoff)
        guarded.on_invoke_handoff = hand_off
        return guarded

    def _guarded(self, tool: Tool, agent: Agent[Any]) -> Tool:
        if not isinstance(tool, FunctionTool):
            if tool.name in self._unguarded:
                return tool
            raise BadInput(
                f"{tool.name} is not a function tool, so the gate cannot stand before it. "
                f"Remove it, or pass unguarded=[{tool.name!r}]"
            )
        if tool._is_agent_tool:  # asking another agent changes nothing; its own tools do
            self.take(tool._agent_instance)
            return tool
        guarded = _GuardedTool(self._bridge, tool, agent)
        self._names[guarded.name] = tool.qualified_name
        return guarded.for_sdk

    def _record_rejections(self, context: RunContextWrapper[Any]) -> None:
        """A rejected call never reaches its tool, and its action would otherwise wait on, or be released."""

        def reason(tool: str, call_id: str) -> str | None:
            name = self._names.get(tool, tool)
            rejected = context.is_tool_approved(name, call_id) is False
            return (context.get_rejection_message(name, call_id) or "") if rejected else None

        self._bridge.reject_calls(reason)


class _GuardedTool:
    def __init__(self, bridge: Bridge, original: FunctionTool, agent: Agent[Any]) -> None:
        self._bridge, self._original, self._agent = bridge, original, agent
        self._invoke: Invoke
        if function := getattr(original, "__wrapped__", None):
            self._tool, gated = adopt(bridge.gate, original.qualified_name, function)
            leading = original if gated is function else function_tool(gated, strict_mode=original.strict_json_schema)
            self._invoke = _raising(leading)
        else:
            self._tool, self._invoke = adopt_handled(bridge.gate, original.qualified_name), self._handled
        writes = is_write(self._tool)
        self._invoke_original = for_writes(original, _raising(original)) if writes else _raising(original)
        self.name = self._tool.name if self._tool else original.name
        self.for_sdk = _copy(original)
        self.for_sdk.on_invoke_tool = self._on_invoke
        if writes:  # the model gets an outcome, which the tool's own schema does not describe
            self.for_sdk.output_json_schema = self.for_sdk._output_type_adapter = None
        if bridge.pausing or callable(original.needs_approval):
            self.for_sdk.needs_approval = self._needs_approval

    async def _on_invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        bridge, call_id = self._bridge, context.tool_call_id
        try:
            reply = await bridge.call_async(self._tool, call_id, lambda: self._invoke(context, arguments))
            approved = reply.pauses and context.is_tool_approved(self._original.qualified_name, call_id)
            if approved and await asyncio.to_thread(bridge.approve_call, reply):
                reply = await bridge.call_async(self._tool, call_id, lambda: self._invoke(context, arguments))
        except Exception as error:
            told = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self._original, context=context, error=error
            )
            if told is None:
                raise
            return told
        if reply.text is not None and self.for_sdk.output_json_schema:
            setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)  # or a blocked read fails the schema, and the run
        return reply.for_model

    async def _needs_approval(self, run: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        """The SDK can pause only here, so a call that will wait is recorded here."""
        bridge, text = self._bridge, json.dumps(arguments)
        if (await evaluate_function_tool_approval(self._original, run, text, call_id)).outcome != "invoke":
            return True
        context = ToolContext.from_agent_context(
            run, call_id, tool_name=self._original.name, tool_arguments=text, agent=self._agent
        )
        try:
            waits = await bridge.would_wait(self._tool, call_id, lambda: self._invoke(context, text))
        except Exception:
            return False  # the call itself meets the same error, and reports it
        if not waits or not await self._guardrails_allow(context):
            return False
        return (await bridge.call_async(self._tool, call_id, lambda: self._invoke(context, text))).pauses

    async def _guardrails_allow(self, context: ToolContext[Any]) -> bool:
        """The SDK runs them after the pause, by when a worker may have carried the action out."""
        for guardrail in self._original.tool_input_guardrails or ():
            verdict = await guardrail.run(ToolInputGuardrailData(context=context, agent=self._agent))
            if verdict.behavior["type"] != "allow":
                return False
        return True

    async def _handled(self, context: ToolContext[Any], text: str) -> Any:
        gate, name, invoke = self._bridge.gate, self._original.qualified_name, self._invoke_original
        try:
            arguments = parse_arguments(text or "{}")
        except BadInput:
            return await gate.call_async(name, text)  # which refuses it, on the record
        handled = with_handler(arguments, lambda given: invoke(context, json.dumps(given)), conversation(context))
        return (await gate.call_async(name, handled)).result


def _raising(tool: FunctionTool) -> Invoke:
    """The SDK turns an exception into text, which the gate would take for a result."""
    return set_function_tool_failure_error_function(_copy(tool), None).on_invoke_tool


def _copy(tool: FunctionTool) -> FunctionTool:
    """It shares the schema. The SDK's own copy rebuilds a strict one, which is slow for many tools at every turn."""
    lenient = object.__new__(type(tool))
    vars(lenient).update(vars(tool), strict_json_schema=False)
    copied = copy.copy(lenient)
    copied.strict_json_schema = tool.strict_json_schema
    return copied
