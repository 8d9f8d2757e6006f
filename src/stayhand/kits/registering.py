"""Adding a kit's tool to a gate."""

from collections.abc import Callable
from typing import Any, Literal, ParamSpec, Protocol, TypeVar, Unpack, cast

from stayhand.gate.gate import Gate
from stayhand.gate.tool import Options
from stayhand.model.outcome import Outcome

P = ParamSpec("P")
R = TypeVar("R")


class Guarded(Protocol[P, R]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Outcome[R]: ...

    def dry_run(self, *args: P.args, **kwargs: P.kwargs) -> Outcome[R]: ...


def register(
    gate: Gate, kind: Literal["undoable", "final"], called: str, function: Callable[P, R], **options: Unpack[Options]
) -> Guarded[P, R]:
    function.__name__ = called
    # The gate lets a definition replace itself, but a second kit must not silently take over the first one's undos.
    function.__qualname__ = f"{called}_{id(function)}"
    guarded: Any = gate.tool(kind, **options)(function)
    guarded.__qualname__ = called
    return cast("Guarded[P, R]", guarded)
