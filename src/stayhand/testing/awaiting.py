"""Calling the test's own functions, sync or async, from code that is sync."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from stayhand.gate import threads


def completed(function: Callable[..., Any], *arguments: Any) -> Any:
    value = function(*arguments)
    if not inspect.isawaitable(value):
        return value

    async def finish() -> Any:
        return await value

    # On another thread, since an async test already has a loop on this one.
    return threads.spawn(lambda: asyncio.run(finish())).result()
