"""How Claude Code's tool calls ended, from its transcript. It sends no event for one that is declined or cut off."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec


class Ending(NamedTuple):
    call_id: str
    declined: bool  # it never started
    by_person: bool
    is_error: bool
    result: Any


class _Block(msgspec.Struct):
    tool_use_id: str | None = None
    is_error: bool = False
    content: Any = None


class _Message(msgspec.Struct):
    content: list[_Block]


class _Permission(msgspec.Struct):
    decision: str = ""
    source: str = ""


class _Entry(msgspec.Struct, rename="camel"):
    message: _Message
    tool_use_result: Any = None  # a subagent's has none
    permission_decision: _Permission = msgspec.field(default_factory=_Permission)
    tool_denial_before_run: bool = False
    tool_denial_kind: str = ""


class Transcript:
    """A session's own file, and its subagents'. What cannot be read shows nothing, and so stays in doubt."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._read: dict[Path, int] = {}

    def size(self) -> int:
        return sum(path.stat().st_size for path in self._files())

    def skip_to_end(self) -> None:
        self._read = {path: path.stat().st_size for path in self._files()}

    def endings(self, wanted: Collection[str]) -> Iterator[Ending]:
        """Those of these calls, among the lines that have not been read before."""
        needles = [call_id.encode() for call_id in wanted]
        for line in self._new_lines() if wanted else ():
            if any(needle in line for needle in needles):
                with suppress(ValueError):  # another kind of entry
                    entry = msgspec.json.decode(line, type=_Entry)
                    yield from (_ending(entry, block) for block in entry.message.content if block.tool_use_id in wanted)

    def _files(self) -> list[Path]:
        if not self._path or not (own := Path(self._path)).name:
            return []
        return [path for path in (own, *own.with_suffix("").glob("subagents/**/*.jsonl")) if path.is_file()]

    def _new_lines(self) -> Iterator[bytes]:
        for path in self._files():
            with suppress(OSError), path.open("rb") as lines:
                lines.seek(self._read.setdefault(path, 0))
                for line in lines:
                    self._read[path] += len(line) if line.endswith(b"\n") else 0  # or it may be half written
                    yield line


def _ending(entry: _Entry, block: _Block) -> Ending:
    permission = entry.permission_decision
    rejected = permission.decision == "reject"
    return Ending(
        call_id=block.tool_use_id or "",
        declined=rejected or entry.tool_denial_before_run,
        by_person=permission.source.startswith("user") if rejected else entry.tool_denial_kind == "user-rejected",
        is_error=block.is_error,
        result=entry.tool_use_result or block.content,
    )
