"""A model's conversation as a recorded run. OpenAI's and Anthropic's are told apart by shape, message by message."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from stayhand.model.errors import BadInput

Json = dict[str, Any]

_HOLDERS = ("messages", "traj", "input")
_ITEMS = ("function_call", "custom_tool_call")  # of OpenAI's Responses


class _Asked(NamedTuple):
    id: Any
    tool: Any
    arguments: Any


class _Answered(NamedTuple):
    id: Any
    failed: bool


def is_message(data: Any) -> bool:
    return isinstance(data, dict) and "calls" not in data and ("role" in data or data.get("type") in _ITEMS)


def as_run(data: Any) -> Any:
    """In the form of a recorded run. What is no transcript is given back as it is."""
    if isinstance(data, list) and any(map(is_message, data)):
        data = {"messages": data}
    if not isinstance(data, dict) or "calls" in data:
        return data
    messages = next((data[name] for name in _HOLDERS if isinstance(data.get(name), list)), None)
    return data if messages is None else data | _read(messages, data.get("request"))


def _read(messages: list[Any], request: Any) -> Json:
    calls: list[Json] = []
    words: list[str] = []
    # Some providers give every call the same id, or none, so results are matched in order.
    unanswered: dict[str, deque[Json]] = defaultdict(deque)
    for number, message in enumerate(messages, 1):
        try:
            for event in _events(msgspec.convert(message, Json)):
                if isinstance(event, _Asked):
                    calls.append(_call(event))
                    unanswered[str(event.id)].append(calls[-1])
                elif isinstance(event, _Answered):
                    if waiting := unanswered[str(event.id)]:
                        waiting.popleft().update(result=True, error=event.failed)
                elif not calls:  # later turns must not make anyone known to the calls before them
                    words.append(event)
        except (msgspec.ValidationError, BadInput) as error:
            raise BadInput(f"message {number}: {error}") from None
    return {"calls": calls, "request": request or "\n".join(words) or None}


def _call(asked: _Asked) -> Json:
    if not isinstance(asked.tool, str):
        raise BadInput("a tool call has no name")
    # Whatever is no object goes on as text, for the gate to refuse as it would a live call.
    arguments = asked.arguments if isinstance(asked.arguments, dict | str) else json.dumps(asked.arguments)
    return {"tool": asked.tool, "arguments": arguments, "result": None}


def _events(message: Json) -> Iterator[_Asked | _Answered | str]:
    """The calls and results in a message, and the user's own words."""
    role, kind, content = message.get("role"), message.get("type"), message.get("content") or []
    if kind in _ITEMS:
        yield _openai_call(message.get("call_id"), message)
    elif kind in [f"{item}_output" for item in _ITEMS]:
        yield _Answered(message.get("call_id"), False)
    elif role in ("tool", "function"):
        yield _Answered(message.get("tool_call_id", message.get("id")), bool(message.get("error")))
    elif role in ("user", "assistant"):
        blocks = [{"text": content}] if isinstance(content, str) else msgspec.convert(content, list[Json])
        for block in blocks:
            if block.get("type") == "tool_use":
                yield _Asked(block.get("id"), block.get("name"), block.get("input"))
            elif block.get("type") == "tool_result":
                yield _Answered(block.get("tool_use_id"), bool(block.get("is_error")))
            elif role == "user" and isinstance(block.get("text"), str):
                yield block["text"]
        if role == "assistant":
            for call in msgspec.convert(message.get("tool_calls") or [], list[Json]):
                inner = call.get("function") or call.get("custom")
                yield _openai_call(call.get("id"), inner if isinstance(inner, dict) else call)
            if older := message.get("function_call"):
                yield _openai_call(None, msgspec.convert(older, Json))
    elif role not in ("system", "developer") and kind is None:
        roles = "user, assistant, tool or system"
        raise BadInput(f"it is neither an OpenAI nor an Anthropic message: its `role` is {role!r:.40}, not {roles}")


def _openai_call(call_id: Any, call: Json) -> _Asked:
    """AgentDojo's logs have OpenAI's shape, but say `function` and `args`."""
    arguments = {"input": call["input"]} if "input" in call else call.get("arguments", call.get("args"))
    return _Asked(call_id, call.get("name", call.get("function")), arguments)
