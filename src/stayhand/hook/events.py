"""What Claude Code sends to a hook."""

from typing import Annotated, Any, BinaryIO

import msgspec

from stayhand.model.errors import BadInput

BEFORE, AFTER, FAILED = "PreToolUse", "PostToolUse", "PostToolUseFailure"
PROMPT, ASKING, END = "UserPromptSubmit", "PermissionRequest", "SessionEnd"
EVENTS = (BEFORE, AFTER, FAILED, PROMPT, ASKING, END)
MOST_BYTES = 64 * 1024 * 1024

_Text = Annotated[str, msgspec.Meta(min_length=1)]


class Event(msgspec.Struct, kw_only=True, tag_field="hook_event_name"):
    session_id: _Text
    cwd: _Text
    transcript_path: str | None = None


class ToolEvent(Event, kw_only=True):
    tool_name: _Text
    tool_use_id: _Text
    duration_ms: float = 0


class Before(ToolEvent, kw_only=True, tag=BEFORE):
    tool_input: dict[str, Any]
    permission_mode: str = ""


class After(ToolEvent, kw_only=True, tag=AFTER):
    tool_response: Any = None

    @property
    def text_before(self) -> str | None:
        """What an editing tool found in its file, where it says."""
        response = self.tool_response if isinstance(self.tool_response, dict) else {}
        text = response.get("originalFile") or response.get("original_file")
        return text if isinstance(text, str) else None


class Failed(ToolEvent, kw_only=True, tag=FAILED):
    error: str = ""
    is_interrupt: bool = False


class Prompt(Event, kw_only=True, tag=PROMPT):
    prompt: str


class Asking(Event, kw_only=True, tag=ASKING):
    tool_name: _Text


class End(Event, kw_only=True, tag=END):
    pass


def read_event(stream: BinaryIO) -> Event:
    data = stream.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise BadInput("the event is larger than 64 MiB")
    try:
        event: Event = msgspec.json.decode(data, type=Before | After | Failed | Prompt | Asking | End)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"standard input is not an event that this hook handles: {error}") from None
    return event
