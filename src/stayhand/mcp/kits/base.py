"""What a kit is, and how it talks to its server."""

import threading
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec.structs import replace

from stayhand.gate.gate import Gate
from stayhand.kits.files.snapshots import Snapshots
from stayhand.mcp.upstream import ToolError, Upstream
from stayhand.mcp.wire import Json, text_of
from stayhand.model.effect import Consequence, Effect
from stayhand.model.errors import BadInput, Error, NotDone
from stayhand.model.instants import DAY, SECOND

T = TypeVar("T")

READ: Json = {"kind": "read"}
UNDOABLE: Json = {"kind": "undoable"}


class Kit:
    rules: ClassVar[Mapping[str, Json]]
    """Its part of the policy, by tool."""
    variables: ClassVar[tuple[str, ...]] = ()
    """The environment variables that tell its server where its data is."""
    undoes_alone: ClassVar[bool] = False
    """Its undos never call the server, so they work once the proxy has exited."""

    def __init__(self, gate: Gate, server: Upstream, command: Sequence[str], protect: Sequence[str]) -> None:
        self.gate, self.server, self.command, self.protect = gate, server, command, protect

    def hooks(self, tool: str) -> Json:
        """Any of `preview` (given the arguments as one dict), `undo`, `check`, `fails_cleanly` and `after`."""
        raise NotImplementedError

    def tidy(self, snapshots: Snapshots) -> None:
        """Once a day, drop the snapshots whose undo windows have closed. `stayhand purge` cannot load this gate."""
        with snapshots.lock("tidied"):
            stamp = snapshots.folder / "tidied.lock"
            if time.time() - stamp.stat().st_mtime > DAY / SECOND:
                stamp.touch()
                threading.Thread(target=partial(self.gate.purge, execute=True), daemon=True).start()

    def option(self, *flags: str) -> str | None:
        """The value of one of the server's own options."""
        words = [piece for word in self.command for piece in (word.split("=", 1) if word[:2] == "--" else [word])]
        return next((value for flag, value in reversed(list(pairwise(words))) if flag in flags), None)


def data_of(result: Json) -> Any:
    """A result as expressions see it."""
    structured = result.get("structuredContent")
    return {"text": text_of(result)} if structured is None else structured


def ask(server: Upstream, tool: str, arguments: Json) -> Any:
    result = server.call_tool(tool, arguments)
    if result.get("isError"):
        raise ToolError(text_of(result) or f"{tool} failed")
    return data_of(result)


def look(server: Upstream, tool: str, arguments: Json) -> Any:
    """For a read, whose failure, of whatever sort, has changed nothing."""
    try:
        return ask(server, tool, arguments)
    except Error as error:
        raise NotDone(str(error)) from error


def make_calls(server: Upstream, calls: Sequence[tuple[str, Json]]) -> None:
    """Only the first call can fail cleanly. After it, an undo that stops is half done."""
    for done, (tool, arguments) in enumerate(calls):
        try:
            ask(server, tool, arguments)
        except Error as error:
            if done:
                raise RuntimeError(f"only {done} of its {len(calls)} calls were made: {error}") from error
            raise


def typed(arguments: Json, shape: type[T]) -> T:
    """Some servers read a string as the list that it spells, so nothing is judged but what has the stated type."""
    try:
        return msgspec.convert(arguments, shape)
    except msgspec.ValidationError as error:
        raise BadInput(str(error)) from None


def with_no_way_back(effect: Effect, why: str) -> Effect:
    """One call of a tool that is usually undoable. A closed window makes it final, and it asks under any tiers."""
    return replace(
        effect,
        uncertain=True,
        consequences=[*effect.consequences, Consequence(why)],
        restore=None,
        undo_until=datetime.fromtimestamp(1, UTC),
    )
