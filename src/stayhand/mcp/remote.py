"""A server that is reached over streamable HTTP."""

import asyncio
import threading
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from stayhand.mcp import headers, wire
from stayhand.mcp.wire import Json, part
from stayhand.model.errors import BadInput, NotDone

try:
    import httpx2
except ImportError:
    raise BadInput("a server at a URL needs: pip install 'stayhand[mcp]'") from None

_EVENTS = "text/event-stream"
# Not 408 or 499, which a gateway sends when it stops waiting for a server that has the request.
_TURNED_AWAY = set(range(300, 500)) - {408, 499}


@dataclass
class _Stream:
    request: Json
    answered: bool = False
    last_event: str | None = None
    retry: float = 1.0


class Remote:
    def __init__(
        self,
        url: str,
        extra: Mapping[str, str],
        definitions: Mapping[str, Json],
        deliver: wire.Deliver,
        ended: Callable[[str], None],
    ) -> None:
        self._url, self._definitions, self._deliver, self._ended = url, definitions, deliver, ended
        self._client = httpx2.AsyncClient(
            headers={"accept": f"application/json, {_EVENTS}", "content-type": "application/json", **extra},
            timeout=httpx2.Timeout(None, connect=10),
            limits=httpx2.Limits(max_connections=None),
        )
        self._session: dict[str, str] = {}
        self._stateless: dict[Any, Future[None]] = {}
        self._in_order, self._closed = asyncio.Lock(), False
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run, name="stayhand remote", daemon=True).start()

    def send(self, message: Json) -> None:
        if self._closed:
            raise NotDone("the connection to the server is closed")
        if message.get("method") == "notifications/cancelled" and not self._session:
            if request := self._stateless.get(message["params"]["requestId"]):
                request.cancel()  # with no session, hanging up is the cancellation
            return
        future = asyncio.run_coroutine_threadsafe(self._send(message), self._loop)
        if "id" in message and wire.revision_of(message):
            self._stateless[message["id"]] = future
            future.add_done_callback(partial(self._stateless.pop, message["id"]))

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _run(self) -> None:
        self._loop.run_forever()
        self._loop.close()

    async def _close(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        if headers.SESSION in self._session:
            with suppress(httpx2.HTTPError):
                await self._client.delete(self._url, headers=self._session, timeout=2)
        await self._client.aclose()

    async def _send(self, message: Json) -> None:
        async with self._in_order:  # a request must not overtake a notification
            if "method" not in message or "id" not in message:
                with suppress(httpx2.HTTPError):
                    await self._client.post(self._url, content=wire.encode(message), headers=self._session, timeout=10)
        if "method" in message and "id" in message:
            await self._request(_Stream(message))
        elif message.get("method") == "notifications/initialized":
            await self._listen(_Stream({}))

    async def _request(self, stream: _Stream) -> None:
        message, ending = stream.request, wire.unanswered
        why = "the server closed the connection without answering"
        given = headers.mirrored(message, self._definitions) if wire.revision_of(message) else self._session
        try:
            async with self._client.stream("POST", self._url, content=wire.encode(message), headers=given) as response:
                if message["method"] == "initialize" and headers.SESSION in response.headers:
                    self._session = {headers.SESSION: response.headers[headers.SESSION]}
                if not response.is_success:
                    why = f"the server answered HTTP {response.status_code}"
                    ending = wire.undelivered if response.status_code in _TURNED_AWAY else ending
                await self._read(response, stream)
                if response.status_code == 404 and headers.SESSION in given:
                    self._ended("the server has ended the session")
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            ending, why = wire.undelivered, f"the server cannot be reached ({error})"
        except Exception as error:
            why = f"the connection to the server broke ({type(error).__name__})"
        if stream.last_event and not stream.answered and self._session:
            await asyncio.sleep(stream.retry)
            await self._listen(stream)
        if not stream.answered:
            self._deliver(ending(message["id"], why))

    async def _listen(self, stream: _Stream) -> None:
        """The stream of what the server says unasked, or the rest of one that broke."""
        while not stream.answered:
            resuming = {"last-event-id": stream.last_event} if stream.last_event else {}
            try:
                async with self._client.stream("GET", self._url, headers=self._session | resuming) as response:
                    if not response.is_success or _EVENTS not in response.headers.get("content-type", ""):
                        return
                    await self._read(response, stream)
            except httpx2.HTTPError:
                if stream.request:
                    return
            await asyncio.sleep(stream.retry)

    async def _read(self, response: httpx2.Response, stream: _Stream) -> None:
        if _EVENTS not in response.headers.get("content-type", ""):
            return self._take(await response.aread(), stream)
        async for data in _events(response, stream):
            self._take(data, stream)
            if stream.answered:
                break
        return None

    def _take(self, data: bytes, stream: _Stream) -> None:
        request = stream.request
        with suppress(ValueError):
            for message in wire.from_server(data):
                if request and "method" not in message:
                    if "error" in message and message.get("id") != request["id"]:
                        message = {**message, "id": request["id"]}  # an error at the door names no request
                    stream.answered = message.get("id") == request["id"]
                    if request["method"] == "initialize" and "result" in message:
                        self._session[headers.REVISION] = str(part(message, "result").get("protocolVersion"))
                self._deliver(message)


async def _events(response: httpx2.Response, stream: _Stream) -> AsyncIterator[bytes]:
    data, event_id = list[bytes](), stream.last_event
    async for line in _lines(response):
        field, _, value = line.removeprefix(BOM_UTF8).partition(b":")
        if field == b"data":
            data.append(value)
        elif field == b"id":
            event_id = value.strip().decode(errors="replace")
        elif field == b"retry" and value.strip().isdigit():
            stream.retry = float(value) / 1000
        elif not line:
            stream.last_event = event_id  # only now, or resuming would skip an event that was cut off
            if data:
                yield b"\n".join(data)
            data = []


async def _lines(response: httpx2.Response) -> AsyncIterator[bytes]:
    """Split as bytes: `aiter_lines` also splits at Unicode separators, which JSON strings may hold."""
    unfinished, after_return = bytearray(), False
    async for chunk in response.aiter_bytes():
        for piece in chunk.removeprefix(b"\n" * after_return).splitlines(keepends=True):
            unfinished += piece
            if piece.endswith((b"\r", b"\n")):
                yield bytes(unfinished.rstrip(b"\r\n"))
                unfinished.clear()
        after_return = chunk.endswith(b"\r")
