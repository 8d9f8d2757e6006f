"""Which calls Claude Code declined to run. It sends no event for those, but notes them in its transcript."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec


class _Block(msgspec.Struct):
    tool_use_id: str | None = None


class _Message(msgspec.Struct):
    content: list[_Block]


class _Permission(msgspec.Struct):
    decision: str = ""
    source: str = ""


class _Entry(msgspec.Struct, rename="camel"):
    message: _Message
    permission_decision: _Permission = msgspec.field(default_factory=_Permission)
    tool_denial_before_run: bool = False
    tool_denial_kind: str = ""


def declined_calls(transcript: str | None, wanted: Collection[str]) -> dict[str, bool]:
    """For each, whether it was a person who declined. What cannot be read shows nothing, and so stays in doubt."""
    found: dict[str, bool] = {}
    for entry in _entries(transcript, [name.encode() for name in wanted]) if wanted else ():
        permission = entry.permission_decision
        if permission.decision == "reject":
            by_person = permission.source.startswith("user")
        elif entry.tool_denial_before_run:
            by_person = entry.tool_denial_kind == "user-rejected"
        else:
            continue
        found |= {name: by_person for block in entry.message.content if (name := block.tool_use_id) and name in wanted}
    return found


def size_of(transcript: str | None) -> int:
    return sum(path.stat().st_size for path in _files(transcript))


def _files(transcript: str | None) -> list[Path]:
    """The session's own, and its subagents'."""
    if not transcript or not (own := Path(transcript)).is_file():
        return []
    return [own, *own.with_suffix("").glob("subagents/**/*.jsonl")]


def _entries(transcript: str | None, needles: list[bytes]) -> Iterator[_Entry]:
    for path in _files(transcript):
        with suppress(OSError), path.open("rb") as lines:
            for line in lines:
                if any(needle in line for needle in needles):
                    with suppress(ValueError):  # another kind of entry, or one that is half written
                        yield msgspec.json.decode(line, type=_Entry)
