"""Serving one client on standard input and output."""

import os
import signal
import threading
import time
from contextlib import suppress
from typing import BinaryIO

from stayhand.mcp import log, wire
from stayhand.mcp.callers import Caller, Runs
from stayhand.mcp.screening import TOO_LARGE, Screened, screen
from stayhand.mcp.session import Proxy, Session
from stayhand.mcp.wire import Json

_TO_FINISH = 10.0  # seconds for calls in hand, once the client has closed our input


def serve(proxy: Proxy, caller: Caller) -> int:
    """Until the client or the server goes, or a signal comes. Gives the exit code."""
    client, gate = _Client(), proxy.server.gate
    over, signalled = threading.Event(), list[int]()
    session = Session(proxy, Runs(gate, caller), client.send, over.set)
    proxy.server.upstream = session.connection
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: signalled.append(number))
    threading.Thread(target=client.read, args=(session, over), name="stayhand client", daemon=True).start()
    while not (signalled or over.wait(0.1)):
        pass
    server_ended = not session.connection.is_open
    try:
        end = time.monotonic() + _TO_FINISH
        while not (signalled or session.finish(0.1)) and time.monotonic() < end:
            pass
        gate.close(timeout=1 if signalled else _TO_FINISH)
    finally:
        session.close()
        gate.close(timeout=5)
    if server_ended:
        log.say("the server has ended, so the proxy does too")
    return int(server_ended)


class _Client:
    def __init__(self) -> None:
        self._input: BinaryIO = os.fdopen(os.dup(0), "rb")
        self._output: BinaryIO = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # a stray print must not land among the messages
        self._writing = threading.Lock()

    def send(self, message: Json | list[Json]) -> None:
        line = wire.encode(message) + b"\n"
        with self._writing, suppress(OSError):
            self._output.write(line)
            self._output.flush()

    def read(self, session: Session, over: threading.Event) -> None:
        try:
            while line := self._input.readline(wire.MAX_MESSAGE):
                if len(line) == wire.MAX_MESSAGE and not line.endswith(b"\n"):
                    self.send(TOO_LARGE)
                    while line and not line.endswith(b"\n"):
                        line = self._input.readline(wire.MAX_MESSAGE)
                elif not line.isspace():
                    self._dispatch(session, screen(line))
        finally:
            over.set()

    def _dispatch(self, session: Session, screened: Screened) -> None:
        reply = self._gathering(screened) if screened.is_batch else self.send
        for error in screened.errors:
            reply(error)
        for message in screened.messages:
            session.receive(message, reply)

    def _gathering(self, screened: Screened) -> wire.Deliver:
        """A batch is taken apart for the gate, and answered as one."""
        expected = len(screened.errors) + sum("method" in message and "id" in message for message in screened.messages)
        responses, lock = list[Json](), threading.Lock()

        def gather(response: Json) -> None:
            with lock:
                responses.append(response)
                if len(responses) == expected:
                    self.send(responses)

        return gather
