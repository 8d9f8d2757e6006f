"""What a client may send. A server must never take for a tool call what the proxy took for something else.

Everything is parsed, and written out afresh for the server, so a duplicate key cannot mean two things.
"""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from stayhand.mcp import wire
from stayhand.mcp.wire import Json, part

CALL = "tools/call"
MAX_BATCH = 1000
TOO_LARGE = wire.failure(None, wire.INVALID_REQUEST, "the message is larger than 64 MiB")
_ENVELOPE = ("jsonrpc", "id", "method", "params", "result", "error")
_CALL_FIELDS = ("name", "arguments", "task", "_meta", "inputResponses", "requestState")


class Screened(NamedTuple):
    messages: list[Json]
    errors: list[Json]
    is_batch: bool = False


def screen(data: bytes) -> Screened:
    try:
        parsed = json.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return Screened([], [wire.failure(None, wire.PARSE_ERROR, "the message is not valid JSON")])
    if isinstance(parsed, list) and len(parsed) > MAX_BATCH:  # the answers to millions would not fit in memory
        return Screened([], [wire.failure(None, wire.INVALID_REQUEST, f"a batch may hold {MAX_BATCH:,} messages")])
    screened = Screened([], [], isinstance(parsed, list) and bool(parsed))
    for message in parsed if screened.is_batch else [parsed]:
        if problem := _problem(message):
            request_id = part(message).get("id")
            screened.errors.append(wire.failure(request_id if wire.is_id(request_id) else None, *problem))
        else:
            screened.messages.append(message)
    return screened


def misspelling(given: Json, names: Collection[str]) -> str | None:
    """Some parsers, such as Go's, ignore the case of keys, and would read a key that no rule has seen."""
    for key in given:
        if key not in names and (meant := next((name for name in names if name.casefold() == key.casefold()), None)):
            return f"`{key}` must be spelt `{meant}`"
    return None


def _problem(message: Any) -> tuple[int, str] | None:
    if not isinstance(message, dict):
        return wire.INVALID_REQUEST, "a message must be a JSON object"
    if wrong := misspelling(message, _ENVELOPE):
        return wire.INVALID_REQUEST, wrong
    if "method" not in message:
        is_response = "result" in message or "error" in message
        return None if is_response else (wire.INVALID_REQUEST, "a message needs a method, a result or an error")
    method = message["method"]
    if not isinstance(method, str) or not wire.is_id(message.get("id", 0)):
        return wire.INVALID_REQUEST, "a method must be a string, and an id a string or a whole number"
    if method != CALL:
        letters = "".join(filter(str.isalpha, method.partition("\0")[0])).casefold()
        is_odd = letters == "toolscall" or not method.isascii()
        return (wire.NO_SUCH_METHOD, f"there is no method {method!r:.60}") if is_odd else None
    if "id" not in message:
        return wire.INVALID_REQUEST, "a tool call needs an id, so this one was not made"
    params = part(message, "params")
    if not isinstance(params.get("name"), str):
        return wire.INVALID_PARAMS, "a tool call needs a name"
    return (wire.INVALID_PARAMS, wrong) if (wrong := misspelling(params, _CALL_FIELDS)) else None
