"""What a type checker knows of a guarded function."""

from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, overload

from stayhand.model.outcome import Outcome

P = ParamSpec("P")
Q = ParamSpec("Q")
T = TypeVar("T")
R = TypeVar("R", covariant=True)
D = TypeVar("D", covariant=True)


class Guarded(Protocol[P, R, D]):
    """What `@gate.tool` gives: a real function, with a `dry_run`."""

    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def dry_run(self, *args: P.args, **kwargs: P.kwargs) -> D: ...

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(self: "Guarded[Concatenate[Any, Q], R, D]", instance: object, owner: type, /) -> Callable[Q, R]: ...


Async = Coroutine[Any, Any, T]


class GuardsWrite(Protocol):
    @overload
    def __call__(self, function: Callable[P, Async[T]], /) -> Guarded[P, Async[Outcome[T]], Async[Outcome[T]]]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[P, T], /) -> Guarded[P, Outcome[T], Outcome[T]]: ...


class GuardsRead(Protocol):
    @overload
    def __call__(self, function: Callable[P, Async[T]], /) -> Guarded[P, Async[T], Async[Outcome[T]]]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[P, T], /) -> Guarded[P, T, Outcome[T]]: ...
