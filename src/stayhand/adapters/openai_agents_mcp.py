"""An MCP write through the OpenAI Agents SDK, which by itself may repeat it, and gives its error as a result."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agents import FunctionTool
from agents.tool_context import ToolContext

from stayhand.adapters.adopting import ToolReportedError
from stayhand.model.errors import BadInput

Invoke = Callable[[ToolContext[Any], str], Awaitable[Any]]

_errors: ContextVar[list[Any] | None] = ContextVar("stayhand MCP errors", default=None)


def for_writes(tool: FunctionTool, invoke: Invoke) -> Invoke:
    """`invoke`, raising if the server answers with an error. Any other kind of tool is left as it is."""
    server: Any = tool._mcp_server_ref and tool._mcp_server_ref()
    if server is None:
        return invoke
    if getattr(server, "max_retry_attempts", 0):
        raise BadInput(
            f"the MCP server of {tool.name} has max_retry_attempts, so a call that timed out could happen twice. "
            "Set it to 0, or give the tool `kind: read` in the policy if it changes nothing"
        )
    if not isinstance(own := getattr(server, "custom_data_extractor", None), _NotingErrors):
        server.custom_data_extractor = _NotingErrors(own)

    async def checked(context: ToolContext[Any], arguments: str) -> Any:
        errors: list[Any] = []
        token = _errors.set(errors)
        try:
            result = await invoke(context, arguments)
        finally:
            _errors.reset(token)
        if errors:
            parts = result if isinstance(result, list) else [result]
            raise ToolReportedError(" ".join(part.get("text", "") for part in parts))
        return result

    return checked


@dataclass
class _NotingErrors:
    """A server's `custom_data_extractor` is the one place where the SDK shows a result's `isError`."""

    own: Callable[[Any], Any] | None

    def __call__(self, answer: Any) -> Any:
        if answer.is_error and (errors := _errors.get()) is not None:
            errors.append(answer)
        return self.own(answer) if self.own else None
