"""A session over HTTP, where each message for the client has to find its open response. It lives on the event loop."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stayhand.mcp import wire
from stayhand.mcp.callers import Runs
from stayhand.mcp.session import Proxy, Session
from stayhand.mcp.wire import Json, part


class Stream:
    """One HTTP response. `None` in its queue ends it."""

    def __init__(self, requests: list[Json], expected: int | None) -> None:
        self.queue = asyncio.Queue[Json | None]()
        self.ids = [request["id"] for request in requests]
        self.tokens = [part(request, "params", "_meta").get("progressToken") for request in requests]
        self.listens = expected is None or any(request["method"] == "subscriptions/listen" for request in requests)
        self.alias: str | None = None
        """With no session, what stands for its id and progress token, which other clients may also be using."""
        self._expected = expected

    def put(self, message: Json) -> None:
        self.queue.put_nowait(self._restored(message) if self.alias else message)

    def answer(self, response: Json | None) -> None:
        if response:
            self.put(response)
        if self._expected is not None:
            self._expected -= 1
            if not self._expected:
                self.queue.put_nowait(None)

    def _restored(self, message: Json) -> Json:
        restored = dict(message) if "method" in message else {**message, "id": self.ids[0]}
        for field in ("params", "result"):
            if body := dict(part(message, field)):
                for name, value in (("progressToken", self.tokens[0]), ("requestId", self.ids[0])):
                    if body.get(name) == self.alias:
                        body[name] = value
                if part(body, "_meta").get(wire.SUBSCRIPTION) == self.alias:
                    body["_meta"] = {**body["_meta"], wire.SUBSCRIPTION: self.ids[0]}
                restored[field] = body
        return restored


class HttpSession:
    def __init__(self, proxy: Proxy, runs: Runs, stateless: bool, ended: Callable[[], None]) -> None:
        self.runs, self.used_at = runs, time.monotonic()
        self.streams: list[Stream] = []
        self._stateless, self._loop = stateless, asyncio.get_running_loop()
        self._aliases = (f"request-{number}" for number in itertools.count(1))
        self._undelivered = deque[Json](maxlen=100)
        self._session = Session(proxy, runs, lambda m: self._soon(self._route, m), lambda: self._soon(ended))

    def open(self, requests: list[Json], expected: int | None) -> Stream:
        stream = Stream(requests, expected)
        self.streams.append(stream)
        while self._undelivered and stream.listens:
            stream.put(self._undelivered.popleft())
        return stream

    async def receive(self, message: Json, stream: Stream | None) -> None:
        self.used_at = time.monotonic()
        if self._stateless:
            if stream is None:
                return  # with no session, a notification names no request that can be told from another client's
            message = self._aliased(message, stream)
        elif message.get("method") == "notifications/cancelled":
            cancelled = self._stream_of(part(message, "params").get("requestId"))
            if cancelled:
                cancelled.answer(None)

        def reply(response: Json) -> None:
            if stream:
                self._soon(stream.answer, response)

        await asyncio.to_thread(self._session.receive, message, reply)

    async def release(self, stream: Stream) -> None:
        self.streams.remove(stream)
        self.used_at = time.monotonic()
        if stream.alias:  # hanging up cancels a request that is still open
            await asyncio.to_thread(self._session.receive, wire.cancellation(stream.alias), lambda response: None)

    async def close(self, patience: float) -> None:
        await asyncio.to_thread(self._session.finish, patience)
        await asyncio.to_thread(self._session.close)
        for stream in self.streams:
            stream.queue.put_nowait(None)

    def _aliased(self, message: Json, stream: Stream) -> Json:
        stream.alias, params = next(self._aliases), part(message, "params")
        if stream.tokens[0] is not None:
            params = {**params, "_meta": {**params["_meta"], "progressToken": stream.alias}}
        return {**message, "id": stream.alias, "params": params}

    def _route(self, message: Json) -> None:
        params = part(message, "params")
        token, subscription = params.get("progressToken"), part(params, "_meta").get(wire.SUBSCRIPTION)
        calls = [stream for stream in self.streams if not stream.listens]
        if self._stateless:
            # What names no request goes only to a client that is alone, and so must be the one meant.
            named = subscription or token or params.get("requestId")
            found = [stream for stream in self.streams if stream.alias == named] if named else calls
            found = found if len(found) == 1 else []
        elif token is not None and message.get("method") == "notifications/progress":
            found = [stream for stream in calls if token in stream.tokens] or [s for s in self.streams if s.listens]
        else:
            listeners = [stream for stream in self.streams if stream.listens]
            about_a_call = "id" in message or message.get("method") == "notifications/message"
            found = (calls or listeners) if about_a_call else listeners
            if not found:
                self._undelivered.append(message)
        if found:
            found[-1].put(message)

    def _stream_of(self, request_id: Any) -> Stream | None:
        return next((stream for stream in self.streams if request_id in stream.ids), None)

    def _soon(self, function: Callable[..., None], *arguments: Any) -> None:
        with suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(function, *arguments)
