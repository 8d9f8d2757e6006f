"""The Claude Agent SDK: `options = guard(options, gate)`."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

try:
    from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, SdkMcpTool, create_sdk_mcp_server
except ModuleNotFoundError:
    raise ImportError("the Claude Agent SDK adapter needs an extra: install stayhand[claude]") from None

from stayhand.adapters.adopting import ToolReportedError, adopt_handled, with_handler
from stayhand.adapters.bridge import Bridge, Reply, Wait
from stayhand.adapters.functions import Function, as_text, offered
from stayhand.documents.claude_transcript import Transcript
from stayhand.gate.entry import relays
from stayhand.gate.gate import Gate
from stayhand.gate.tool import Hook
from stayhand.model.errors import BadInput, Error, NotDone, Pause
from stayhand.model.values import encode_sorted

SERVER = "stayhand"
_PREFIX = f"mcp__{SERVER}__"
_HOOK_SECONDS = 600
_LOOK_SECONDS = 0.25
_EXIT_SECONDS = 10.0  # how long the SDK lets Claude live once the client has closed
_NOT_ALLOWED = "Claude's own permissions did not allow it"
_PLUMBING = ("StructuredOutput", "ToolSearch")  # how Claude gives its answer, and loads the other tools' schemas


def guard(
    options: ClaudeAgentOptions,
    gate: Gate,
    tools: Iterable[Hook] | None = None,
    *,
    wait: Wait = "return",
    live: Mapping[str, Any] | None = None,
) -> ClaudeAgentOptions:
    """Options for one client, which offer `tools` (by default `gate.agent_tools()`) and guard all others."""
    if not isinstance(options.mcp_servers, dict):
        raise BadInput("give mcp_servers as a dict, so that the gate's tools can be added to it")
    if SERVER in options.mcp_servers:
        raise BadInput(f"these options already have a server named {SERVER}; guard the original ones")
    session = _Session(Bridge(gate, "claude-agent-sdk", wait), tools, live)
    hooks: dict[Any, list[HookMatcher]] = dict(options.hooks or {})
    before = HookMatcher(hooks=[session.before], timeout=_HOOK_SECONDS, on_failure="block")  # else an error allows
    hooks["PreToolUse"] = [*hooks.get("PreToolUse", ()), before]
    for event in ("PostToolUse", "PostToolUseFailure", "PostToolBatch"):
        hooks[event] = [*hooks.get(event, ()), HookMatcher(hooks=[session.after], timeout=_HOOK_SECONDS)]
    server = create_sdk_mcp_server(SERVER, tools=[session.served(function) for function in session.functions.values()])
    server["instance"].lifespan = session.connected  # no hook says that the client has closed
    return replace(
        options,
        hooks=hooks,
        mcp_servers={**options.mcp_servers, SERVER: server},
        allowed_tools=[*options.allowed_tools, *(_PREFIX + name for name in session.functions)],
    )


class _Session:
    def __init__(self, bridge: Bridge, tools: Iterable[Hook] | None, live: Mapping[str, Any] | None) -> None:
        self._bridge, self.functions = bridge, offered(bridge, tools, live)
        self._call_ids: defaultdict[bytes, list[str]] = defaultdict(list)  # a served tool is not told its own
        self._running: dict[str, tuple[asyncio.Future[Any], asyncio.Task[Reply]]] = {}

    def served(self, function: Function) -> SdkMcpTool[Any]:
        async def handle(arguments: dict[str, Any]) -> dict[str, Any]:
            key = encode_sorted([function.name, arguments])
            call_id = self._call_ids[key].pop() if self._call_ids[key] else None
            if not self._call_ids[key]:
                del self._call_ids[key]
            reply = await function.call_async(arguments, call_id)
            return {"content": [{"type": "text", "text": as_text(reply)}], "is_error": reply.is_error}

        return SdkMcpTool(function.name, function.description, function.schema, handle)

    @asynccontextmanager
    async def connected(self, server: object) -> AsyncIterator[dict[str, Any]]:
        try:
            yield {}
        finally:
            for ended, _ in self._running.values():
                asyncio.get_running_loop().call_later(_EXIT_SECONDS, _give_up, ended)

    async def before(self, event: Any, call_id: str | None, context: object) -> Any:
        name, arguments, call_id = event["tool_name"], event["tool_input"], str(event["tool_use_id"])
        if name in _PLUMBING:
            return {}
        function = self.functions.get(name.removeprefix(_PREFIX)) if name.startswith(_PREFIX) else None
        can_pause = "agent_id" not in event  # a sub-agent cannot be resumed
        if function is None:
            reply = await self._admit(event, call_id)
            if not isinstance(reply, Reply):  # no opinion, so the application's own permissions still apply
                edited = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": reply}}
                return {} if reply == arguments else edited
            return _decision("defer" if reply.pauses and can_pause else "deny", as_text(reply))
        if can_pause and await function.would_wait(arguments, call_id):
            reply = await function.call_async(arguments, call_id)
            if reply.pauses or reply.text is None:
                return _decision("defer" if reply.pauses else "deny", as_text(reply))
        self._call_ids[encode_sorted([function.name, arguments])].append(call_id)
        return {}

    async def after(self, event: Any, call_id: str | None, context: object) -> Any:
        if event["hook_event_name"] == "PostToolBatch":  # what has not been reported by now was never started
            for call in event["tool_calls"]:
                await self._end(call["tool_use_id"], error=NotDone(_NOT_ALLOWED))
        elif event["hook_event_name"] == "PostToolUseFailure":
            await self._end(event["tool_use_id"], error=ToolReportedError(event["error"]))
        else:
            reply = await self._end(event["tool_use_id"], result=event["tool_response"])
            if reply and reply.outcome and reply.outcome.record.call.edited_by:  # else it passes for the model's own
                told = {"hookEventName": "PostToolUse", "additionalContext": reply.outcome.message}
                return {"hookSpecificOutput": told}
        return {}

    async def _admit(self, event: Any, call_id: str) -> Reply | dict[str, Any]:
        """The arguments, if Claude may run it. The gate's attempt then lasts until Claude says how it ended."""
        bridge, loop = self._bridge, asyncio.get_running_loop()
        started, ended = loop.create_future(), loop.create_future()
        name, transcript = event["tool_name"], Transcript(event["transcript_path"])
        transcript.skip_to_end()

        async def run_by_claude(decided: dict[str, Any]) -> Any:
            relay = relays.get()
            if started.done() or relay is None or relay.call_id != call_id:
                raise Pause  # a worker has taken it, and only Claude can run it
            started.set_result(decided)
            self._running[call_id] = ended, call
            try:
                return await _result(call_id, ended, transcript)
            finally:
                self._running.pop(call_id, None)

        handled = with_handler(event["tool_input"], run_by_claude, event["session_id"])
        call = asyncio.create_task(
            bridge.call_async(adopt_handled(bridge.gate, name), call_id, lambda: bridge.gate.call_async(name, handled))
        )
        call.add_done_callback(lambda _: call.cancelled() or call.exception())  # or asyncio logs a read's error
        try:
            await asyncio.wait([started, call], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            call.cancel()  # Claude has stopped waiting, and will never report on it
            raise
        return dict(started.result()) if started.done() else call.result()

    async def _end(self, call_id: str, *, result: Any = None, error: Exception | None = None) -> Reply | None:
        if call_id not in self._running:
            return None
        ended, call = self._running.pop(call_id)
        if not ended.done():
            ended.set_exception(error) if error else ended.set_result(result)
        [reply] = await asyncio.gather(call, return_exceptions=True)  # Claude already has a read's error
        return reply if isinstance(reply, Reply) else None


async def _result(call_id: str, ended: asyncio.Future[Any], transcript: Transcript) -> Any:
    """After an interrupt, or once the client has closed, Claude calls no hook. Its transcript still tells."""
    while not ended.done():
        try:
            await asyncio.wait([ended], timeout=_LOOK_SECONDS)
        except asyncio.CancelledError:  # a loop often ends with its client, just after the tool has finished
            _look_up(call_id, ended, transcript)
            if not ended.done():
                raise
        _look_up(call_id, ended, transcript)
    return ended.result()


def _look_up(call_id: str, ended: asyncio.Future[Any], transcript: Transcript) -> None:
    if ended.done() or (ending := next(transcript.endings([call_id]), None)) is None:
        return
    if ending.declined:
        ended.set_exception(NotDone(_NOT_ALLOWED))
    elif ending.is_error:
        ended.set_exception(Error("Claude was interrupted or closed, and reported no success"))
    else:
        ended.set_result(ending.result)


def _give_up(ended: asyncio.Future[Any]) -> None:
    if not ended.done():
        ended.set_exception(Error("Claude closed without saying how it went"))


def _decision(decision: str, reason: str) -> dict[str, Any]:
    output = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": output}
