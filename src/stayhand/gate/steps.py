"""What the pipeline asks of a driver.

The pipeline is written once, as generators. They use the ledger directly, and yield whenever they need the
application's code run or have to wait, so that a sync or an async driver can do that in its own way.
"""

import inspect
import random
import time
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from msgspec import Struct

T = TypeVar("T")
Bindings = tuple[tuple[ContextVar[Any], Any], ...]
Late = Callable[[Any, BaseException | None], object]


class Invoke(Struct):
    """Run the application's code. Its value is sent back, or its exception thrown in."""

    function: Callable[[], Any]
    is_async: bool
    bindings: Bindings = ()
    timeout: float | None = None
    late: Late | None = None  # gets the value or exception, if it ends after `StillRunning`
    home: Any = None  # the event loop that its tool was last called on
    begun: bool = False  # the rest of a call whose first part has run, and may have had an effect

    def call(self) -> Any:
        tokens = [(variable, variable.set(value)) for variable, value in self.bindings]
        try:
            return self.function()
        finally:
            for variable, token in tokens:
                variable.reset(token)

    async def call_async(self) -> Any:
        tokens = [(variable, variable.set(value)) for variable, value in self.bindings]
        try:
            return await self.function()
        finally:
            with suppress(ValueError):  # its loop was closed, and it is being collected in another context
                for variable, token in tokens:
                    variable.reset(token)

    def awaiting(self, awaitable: Awaitable[Any], timeout: float | None) -> "Invoke":
        """For a plain function that returned a coroutine: its work has not been done yet."""
        return Invoke(lambda: awaitable, True, self.bindings, timeout, self.late, self.home, begun=True)


class Sleep(Struct):
    seconds: float


Steps = Generator[Invoke | Sleep, Any, T]


class StillRunning(Exception):
    """The wait for the code ended, but the code has not."""

    def __init__(self, interruption: BaseException | None = None) -> None:
        self.interruption = interruption  # none for a timeout


def pass_on_interruption(error: BaseException) -> None:
    """Ctrl-C or a cancellation is for the caller, and no failure of the hook that it interrupted."""
    if isinstance(error, StillRunning) and error.interruption:
        raise error.interruption from None


class Abandoned(BaseException):
    """The caller was cancelled before this step, so the step was not taken."""


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def pauses(seconds: float) -> Iterator[Sleep]:
    """Ever longer, until `seconds` have passed."""
    end, pause = time.monotonic() + seconds, 0.001
    while time.monotonic() < end:
        yield Sleep(random.uniform(pause / 2, pause))
        pause = min(pause * 1.5, 0.05)
