"""The HTTP headers in which a request with no handshake repeats parts of its body."""

import base64
import json
from collections.abc import Iterator, Mapping
from typing import Any

from stayhand.mcp import wire
from stayhand.mcp.wire import Json, part

SESSION, REVISION = "mcp-session-id", "mcp-protocol-version"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


def mirrored(message: Json, definitions: Mapping[str, Json]) -> dict[str, str]:
    method, params = message["method"], part(message, "params")
    values = {REVISION: wire.revision_of(message), "mcp-method": method}
    values["mcp-name"] = params.get("taskId" if method.startswith("tasks/") else _NAMED_BY.get(method, ""))
    if method == "tools/call":
        values |= _marked(part(definitions.get(params["name"]), "inputSchema"), part(params, "arguments"))
    return {name: _safe(value) for name, value in values.items() if isinstance(value, str | int | float)}


def _marked(schema: Json, arguments: Json) -> Iterator[tuple[str, Any]]:
    for name, value in arguments.items():
        described = part(schema, "properties", name)
        if isinstance(value, dict):
            yield from _marked(described, value)
        elif "x-mcp-header" in described:
            yield f"mcp-param-{described['x-mcp-header']}", value


def _safe(value: str | float) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    looks_wrapped = text.startswith("=?base64?") and text.endswith("?=")
    if text.isascii() and text.isprintable() and text == text.strip() and not looks_wrapped:
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
