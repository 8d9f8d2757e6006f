"""`with gate.run(...)`."""

from contextlib import suppress
from contextvars import Token
from typing import Any

from stayhand.gate.core import Core
from stayhand.gate.runs import Frame, OpenRun, frames, open_run, verify
from stayhand.model.errors import LedgerUnavailable
from stayhand.model.run import Run


class RunBlock:
    """What `gate.run(...)` gives. Entering it gives the `Run`."""

    def __init__(self, core: Core, fields: dict[str, Any]) -> None:
        self._core, self._fields = core, fields
        self._tokens: list[Token[Frame | None]] = []

    def __enter__(self) -> Run:
        opened = open_run(self._fields, self._core)
        self._verify(opened)
        return self._enter(opened)

    def __exit__(self, *exception: object) -> None:
        frames.reset(self._tokens.pop())

    async def __aenter__(self) -> Run:
        import asyncio

        opened = open_run(self._fields, self._core)
        if not opened.verified:
            await asyncio.to_thread(self._verify, opened)
        return self._enter(opened)

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()

    def _verify(self, opened: OpenRun) -> None:
        if not opened.verified:
            with suppress(LedgerUnavailable):  # then its first call checks instead
                self._core.ledger.read(lambda session: verify(session, self._core.name, opened.run))
                opened.verified = True
            self._core.remember_owner(opened.run)

    def _enter(self, opened: OpenRun) -> Run:
        outer = frames.get()
        self._core.opened_a_run = True
        self._tokens.append(frames.set(Frame(self._core, opened, bool(outer and outer.planning), outer)))
        return opened.run
