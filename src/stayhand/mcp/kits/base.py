"""What a kit is, and how it talks to its server."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar, Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from stayhand.gate.gate import Gate
from stayhand.model.effect import Consequence, Effect
from stayhand.model.errors import BadInput, NotDone

T = TypeVar("T")
Json = dict[str, Any]

READ: Json = {"kind": "read"}
UNDOABLE: Json = {"kind": "undoable"}
MOSTLY_UNDOABLE: Json = UNDOABLE | {
    "tiers": [
        {"name": "no_way_back", "when": "has(facts.no_way_back)", "route": "approve", "kind": "final"},
        {"name": "usual", "route": "run"},
    ]
}


class Server(Protocol):
    def call_tool(self, name: str, arguments: Json, /) -> Json: ...


class Kit:
    rules: ClassVar[Mapping[str, Json]]
    """Its part of the policy, by tool."""
    variables: ClassVar[tuple[str, ...]] = ()
    """The environment variables that tell its server where its data is."""
    undoes_alone: ClassVar[bool] = False
    """Its undos never call the server, so they work once the proxy has exited."""

    def __init__(self, gate: Gate, server: Server, command: Sequence[str], protect: Sequence[str]) -> None:
        self.gate, self.server, self.command, self.protect = gate, server, command, protect

    def hooks(self, tool: str) -> Json:
        """Any of `preview` (given the arguments as one dict), `undo`, `check` and `after`."""
        raise NotImplementedError


def text_of(result: Mapping[str, Any]) -> str:
    return "\n".join(block["text"] for block in result.get("content") or () if block.get("type") == "text")


def data_of(result: Mapping[str, Any]) -> Any:
    """A result as expressions see it."""
    structured = result.get("structuredContent")
    return {"text": text_of(result)} if structured is None else structured


def ask(server: Server, tool: str, arguments: Json) -> Any:
    result = server.call_tool(tool, arguments)
    if result.get("isError"):
        raise NotDone(text_of(result) or f"{tool} failed")
    return data_of(result)


def look(server: Server, tool: str, arguments: Json) -> Any:
    """For a read, whose failure, of whatever sort, has changed nothing."""
    try:
        return ask(server, tool, arguments)
    except NotDone:
        raise
    except Exception as error:
        raise NotDone(f"{tool} failed: {error}") from error


def make_calls(server: Server, calls: Sequence[tuple[str, Json]]) -> None:
    """Only the first call can fail cleanly. After it, an undo that stops is half done."""
    for done, (tool, arguments) in enumerate(calls):
        try:
            ask(server, tool, arguments)
        except NotDone as error:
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
    """One call of a tool that is usually undoable. It asks under the user's own tiers too, and offers no undo."""
    return replace(
        effect,
        uncertain=True,
        facts={**effect.facts, "no_way_back": True},
        consequences=[*effect.consequences, Consequence(why)],
        restore=None,
        undo_until=datetime.fromtimestamp(1, UTC),
    )
