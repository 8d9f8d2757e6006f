"""JSON-RPC messages as plain dictionaries, so that no field is lost to a type that does not know it."""

import json
from collections.abc import Callable
from typing import Any, Protocol

Json = dict[str, Any]
Deliver = Callable[[Json], None]
RequestId = str | int

HANDSHAKE_REVISION, STATELESS_REVISION = "2025-11-25", "2026-07-28"
REVISION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT = "io.modelcontextprotocol/clientInfo"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"

PARSE_ERROR, INVALID_REQUEST, NO_SUCH_METHOD, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603
HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_REVISION, OPEN_A_LINK_FIRST = -32020, -32021, -32022, -32042
MAX_MESSAGE = 64 * 1024 * 1024


class Link(Protocol):
    """A transport to a server."""

    def send(self, message: Json) -> None:
        """Raises `NotDone` if the server cannot have had the message."""

    def close(self) -> None: ...


class Verbatim(Json):
    """A server's message, which is passed on as the very bytes that came. To change it, copy it."""

    line: bytes


class Unanswered(Json):
    """An error that stands in for an answer which will never come."""


class Undelivered(Unanswered):
    """The request never reached the server."""


_encode = json.JSONEncoder(separators=(",", ":")).encode


def encode(message: Json | list[Json]) -> bytes:
    return message.line if isinstance(message, Verbatim) else _encode(message).encode()


def from_server(data: bytes) -> list[Json]:
    """The messages in one line or body. Raises `ValueError` if it holds none."""
    try:
        parsed = json.loads(data.decode(errors="replace"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if isinstance(parsed, list) and parsed and all(isinstance(item, dict) for item in parsed):
        return parsed
    if not isinstance(parsed, dict) or "jsonrpc" not in parsed:
        raise ValueError("not a JSON-RPC message")
    message = Verbatim(parsed)
    message.line = data.strip().replace(b"\r", b" ").replace(b"\n", b" ")
    return [message]


def part(value: Any, *path: str) -> Json:
    """The object at this path, or an empty one."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def is_id(value: object) -> bool:
    return type(value) in (str, int)


def request(request_id: RequestId, method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def cancellation(request_id: RequestId) -> Json:
    return notification("notifications/cancelled", {"requestId": request_id})


def success(request_id: RequestId, result: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "result": result}


def failure(request_id: RequestId | None, code: int, text: str) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}}


def unanswered(request_id: RequestId, why: str) -> Json:
    return Unanswered(failure(request_id, INTERNAL_ERROR, why))


def undelivered(request_id: RequestId, why: str) -> Json:
    return Undelivered(unanswered(request_id, why))


def revision_of(message: Json) -> str | None:
    """The revision that a request names, if it is of those with no handshake."""
    revision = part(message, "params", "_meta").get(REVISION)
    return revision if isinstance(revision, str) else None


def text_of(result: Json) -> str:
    """The text blocks of a tool's result."""
    return "\n".join(str(block["text"]) for block in result.get("content") or () if "text" in part(block))
