"""For a tool loop written directly on OpenAI's or Anthropic's API. It needs neither's package."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from stayhand.adapters.bridge import CUT_SHORT, Bridge, Reply, Wait, cut_off, no_such_tool
from stayhand.adapters.functions import Function, as_text, offered
from stayhand.gate.gate import Gate
from stayhand.gate.tool import Hook
from stayhand.model.errors import Error
from stayhand.model.outcome import Outcome


class Paused(Error):
    """Some calls wait. Dispatch the same message again, in the same run, once they have settled."""

    def __init__(self, outcomes: list[Outcome[Any]]) -> None:
        super().__init__(outcomes)
        self.outcomes = outcomes

    def __str__(self) -> str:
        return " ".join(outcome.message for outcome in self.outcomes)


class _Call(NamedTuple):
    id: str
    name: str
    arguments: object
    whole: bool = True


class _Dispatcher(ABC):
    def __init__(
        self,
        gate: Gate,
        tools: Iterable[Hook] | None = None,
        *,
        wait: Wait = "return",
        live: Mapping[str, Any] | None = None,
    ) -> None:
        """`tools` defaults to `gate.agent_tools()`. `live` gives, by name, the arguments that are not the model's."""
        self._functions = offered(Bridge(gate, "tool-loop", wait), tools, live)

    @property
    def definitions(self) -> list[Any]:
        """For the request's `tools`."""
        return [self._definition(function) for function in self._functions.values()]

    def dispatch(self, message: Any) -> list[Any]:
        """Make the calls in a model's message, in order. Gives what to add to the conversation after it."""

        def make(call: _Call) -> Reply:
            found = self._find(call)
            return found if isinstance(found, Reply) else found.call(call.arguments, call.id)

        calls = self._calls(message)
        return self._answer(calls, [make(call) for call in calls])

    async def dispatch_async(self, message: Any) -> list[Any]:
        """Makes the calls together."""

        async def make(call: _Call) -> Reply:
            found = self._find(call)
            return found if isinstance(found, Reply) else await found.call_async(call.arguments, call.id)

        calls = self._calls(message)
        return self._answer(calls, await asyncio.gather(*map(make, calls)))

    def _find(self, call: _Call) -> Function | Reply:
        return (self._functions.get(call.name) or no_such_tool(call.name)) if call.whole else cut_off()

    def _answer(self, calls: list[_Call], replies: list[Reply]) -> list[Any]:
        if waiting := [reply.outcome for reply in replies if reply.pauses and reply.outcome]:
            raise Paused(waiting)
        return self._messages([self._result(call.id, reply) for call, reply in zip(calls, replies, strict=True)])

    def _messages(self, results: list[Any]) -> list[Any]:
        return results

    @abstractmethod
    def _definition(self, function: Function) -> dict[str, Any]: ...

    @abstractmethod
    def _calls(self, message: Any) -> list[_Call]: ...

    @abstractmethod
    def _result(self, call_id: str, reply: Reply) -> dict[str, Any]: ...


class OpenAIChatTools(_Dispatcher):
    """Chat Completions: dispatch `completion.choices[0].message`."""

    def _definition(self, function: Function) -> dict[str, Any]:
        return {"type": "function", "function": _described(function, "parameters")}

    def _calls(self, message: Any) -> list[_Call]:
        calls = [call for call in _plain(message).get("tool_calls") or () if "function" in call]
        return [_Call(call["id"], call["function"]["name"], call["function"]["arguments"]) for call in calls]

    def _result(self, call_id: str, reply: Reply) -> dict[str, Any]:
        return {"role": "tool", "tool_call_id": call_id, "content": as_text(reply)}


class OpenAIResponsesTools(_Dispatcher):
    """Responses: dispatch the response."""

    def _definition(self, function: Function) -> dict[str, Any]:
        return {"type": "function", **_described(function, "parameters"), "strict": False}

    def _calls(self, message: Any) -> list[_Call]:
        calls = [item for item in map(_plain, _plain(message)["output"]) if item["type"] == "function_call"]
        return [_Call(call["call_id"], call["name"], call["arguments"]) for call in calls]

    def _result(self, call_id: str, reply: Reply) -> dict[str, Any]:
        return {"type": "function_call_output", "call_id": call_id, "output": as_text(reply)}


class AnthropicTools(_Dispatcher):
    """Messages: dispatch the message."""

    def _definition(self, function: Function) -> dict[str, Any]:
        return _described(function, "input_schema")

    def _calls(self, message: Any) -> list[_Call]:
        message = _plain(message)
        blocks = [] if isinstance(message["content"], str) else [_plain(block) for block in message["content"]]
        finished = message.get("stop_reason") not in CUT_SHORT
        return [
            # A `fallback` block is where one model broke off and another took over.
            _Call(block["id"], block["name"], block["input"], finished and after.get("type") != "fallback")
            for block, after in zip_longest(blocks, blocks[1:], fillvalue=dict[str, Any]())
            if block["type"] == "tool_use"
        ]

    def _result(self, call_id: str, reply: Reply) -> dict[str, Any]:
        return {"type": "tool_result", "tool_use_id": call_id, "content": as_text(reply), "is_error": reply.is_error}

    def _messages(self, results: list[Any]) -> list[Any]:
        return [{"role": "user", "content": results}] if results else []


def _described(function: Function, schema_key: str) -> dict[str, Any]:
    return {"name": function.name, "description": function.description, schema_key: function.schema}


def _plain(item: Any) -> Mapping[str, Any]:
    """An SDK's object, or the same as it was saved."""
    return item if isinstance(item, Mapping) else item.model_dump(warnings=False)
