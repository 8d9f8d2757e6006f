"""Serving clients over streamable HTTP. Each session gets its own connection to the server."""

import asyncio
import secrets
import socket
import time
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from urllib.parse import urlsplit

from stayhand.mcp import headers, log, wire
from stayhand.mcp.callers import Caller, Runs, token_digest
from stayhand.mcp.screening import TOO_LARGE, Screened, screen
from stayhand.mcp.session import Proxy
from stayhand.mcp.streams import HttpSession, Stream
from stayhand.mcp.upstream import Connection, ServerError
from stayhand.mcp.wire import Json, part
from stayhand.model.errors import BadInput, Error
from stayhand.oversight.listening import listen

try:
    import uvicorn
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import Response
    from starlette.types import Receive, Scope, Send
except ImportError:
    raise BadInput("serving over HTTP needs: pip install 'stayhand[mcp]'") from None

LOOPBACK = ("127.0.0.1", "localhost", "::1")
_SESSIONS_PER_CALLER, _IDLE_SECONDS, _KEEP_ALIVE, _TO_FINISH = 16, 30 * 60, 10, 5
_STATUS = {wire.NO_SUCH_METHOD: 404, wire.MISSING_CAPABILITY: 400, wire.UNSUPPORTED_REVISION: 400}


def serve(proxy: Proxy, callers: Mapping[bytes, Caller] | Caller, host: str, port: int, names: Collection[str]) -> int:
    """`callers` is one `Caller` if no token is needed. `names` are further hosts by which the proxy is reached."""
    if host not in LOOPBACK and isinstance(callers, Caller):
        raise BadInput(f"other machines could reach {host}, so it needs --tokens")
    listener = listen(host, port)
    door = _Door(proxy, callers, {*LOOPBACK, host, *map(str.lower, names)})
    web = _Web(
        uvicorn.Config(door, lifespan="off", log_level="warning", timeout_graceful_shutdown=1, interface="asgi3")
    )
    gate = proxy.server.gate
    # The proxy's own connection carries out what is approved after its client has gone.
    own = Connection(proxy.command, proxy.headers, ended=lambda: setattr(web, "should_exit", True))
    with closing(gate), closing(own):
        own.introduce()
        proxy.server.upstream = own
        with suppress(ServerError):
            proxy.server.catch_up(own)
        log.say(f"serving {gate.name} at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/mcp")
        asyncio.run(_run(web, door, listener))
        gate.close(timeout=_TO_FINISH)
        if not own.is_open:
            raise Error("the server has ended, so the proxy does too")
    return 0


class _Web(uvicorn.Server):
    def handle_exit(self, sig: int, frame: object) -> None:
        self.should_exit = True  # uvicorn's own would raise the signal again, before the servers had been ended


async def _run(web: _Web, door: "_Door", listener: socket.socket) -> None:
    serving = asyncio.create_task(web.serve([listener]))
    while not (web.should_exit or serving.done()):
        await asyncio.sleep(0.1)
        door.expire()
    await door.close()
    await serving
    await door.close()


class _Refusal(Exception):
    def __init__(self, status: int, problem: str | Json) -> None:
        body = wire.failure(None, wire.INVALID_REQUEST, problem) if isinstance(problem, str) else problem
        extra = {401: {"www-authenticate": "Bearer"}, 405: {"allow": "GET, POST, DELETE"}}.get(status)
        self.response = Response(wire.encode(body), status, extra, "application/json")


class _Door:
    def __init__(self, proxy: Proxy, callers: Mapping[bytes, Caller] | Caller, hosts: set[str]) -> None:
        gate = proxy.server.gate
        self._proxy, self._hosts = proxy, hosts
        self._anyone = Runs(gate, callers) if isinstance(callers, Caller) else None
        self._runs = {} if isinstance(callers, Caller) else {key: Runs(gate, who) for key, who in callers.items()}
        self._sessions: dict[tuple[Runs, str | None], HttpSession] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        try:
            await self._serve(request, self._admit(request), send)
        except _Refusal as refusal:
            await refusal.response(scope, receive, send)
        except ClientDisconnect:
            pass

    def expire(self) -> None:
        for key, session in list(self._sessions.items()):
            if not session.streams and time.monotonic() - session.used_at > _IDLE_SECONDS:
                self._end(key)

    async def close(self) -> None:
        for key in list(self._sessions):
            self._end(key)
        await asyncio.gather(*self._closing)

    def _admit(self, request: Request) -> Runs:
        """A web page can make a browser call a local port, but cannot choose its Host or Origin."""
        origin = request.headers.get("origin")
        for address in (f"//{request.headers.get('host', '')}", *([origin] if origin else [])):
            if _host_of(address) not in self._hosts:
                raise _Refusal(403, "this Host or Origin is not allowed; the proxy's --allow-host adds one")
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        runs = self._anyone or (self._runs.get(token_digest(token)) if scheme.lower() == "bearer" else None)
        if runs is None:
            raise _Refusal(401, "a valid bearer token is needed")
        if request.scope["path"].rstrip("/") != "/mcp":
            raise _Refusal(404, "the endpoint is /mcp")
        return runs

    async def _serve(self, request: Request, runs: Runs, send: Send) -> None:
        key = runs, request.headers.get(headers.SESSION)
        if key[1] is not None and key not in self._sessions:
            raise _Refusal(404, "there is no such session")
        if request.method == "POST":
            return await self._post(request, key, await _read(request), send)
        if key[1] is None or request.method not in ("GET", "DELETE"):
            raise _Refusal(405, "only POST is allowed without a session")
        if request.method == "DELETE":
            self._end(key)
            return await Response()(request.scope, request.receive, send)
        session = self._sessions[key]
        stream = session.open([], None)
        try:
            return await _respond(request, stream, key[1], send)
        finally:
            await session.release(stream)

    async def _post(self, request: Request, key: tuple[Runs, str | None], screened: Screened, send: Send) -> None:
        first = screened.messages[0]
        requests = [message for message in screened.messages if "method" in message and "id" in message]
        if key[1] is None and first.get("method") == "initialize" and requests:
            key = key[0], secrets.token_urlsafe(24)
            self._start(key)
        elif key[1] is None:
            _check_stateless(request, screened, requests)
            if key not in self._sessions:
                self._start(key)
        if (session := self._sessions.get(key)) is None:
            raise _Refusal(404, "there is no such session")
        expected = len(requests) + len(screened.errors)
        stream = session.open(requests, expected) if expected else None
        try:
            for message in screened.messages:
                await session.receive(message, stream)
            if stream is None:
                return await Response(status_code=202)(request.scope, request.receive, send)
            for error in screened.errors:
                stream.answer(error)
            return await _respond(request, stream, key[1], send)
        finally:
            if stream:
                await session.release(stream)

    def _start(self, key: tuple[Runs, str | None]) -> None:
        own = {other: session for other, session in self._sessions.items() if other[0] is key[0]}
        if len(own) >= _SESSIONS_PER_CALLER:  # many clients never say that they have finished
            idle = [other for other, session in own.items() if not session.streams]
            if not idle:
                raise _Refusal(429, f"this caller already has {len(own)} sessions in use")
            self._end(min(idle, key=lambda other: own[other].used_at))

        def ended() -> None:
            if self._sessions.get(key) is session:
                self._end(key)

        try:
            session = self._sessions[key] = HttpSession(self._proxy, key[0], key[1] is None, ended)
        except Error as error:
            raise _Refusal(502, str(error)) from None

    def _end(self, key: tuple[Runs, str | None]) -> None:
        task = asyncio.create_task(self._sessions.pop(key).close(_TO_FINISH))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)


def _host_of(address: str) -> str | None:
    try:
        return urlsplit(address).hostname
    except ValueError:
        return None


async def _read(request: Request) -> Screened:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise _Refusal(415, "the content type must be application/json")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > wire.MAX_MESSAGE:
            raise _Refusal(413, TOO_LARGE)
    screened = screen(bytes(body))
    if not screened.messages:
        raise _Refusal(400, screened.errors[0])
    return screened


def _check_stateless(request: Request, screened: Screened, requests: list[Json]) -> None:
    if screened.is_batch or not all(map(wire.revision_of, requests)):
        raise _Refusal(400, "a request needs an Mcp-Session-Id header, or else its protocol version in _meta")
    for message in requests:
        for name, value in headers.mirrored(message, {}).items():
            if request.headers.get(name, value) != value:
                problem = f"the {name} header does not match the body"
                raise _Refusal(400, wire.failure(message["id"], wire.HEADER_MISMATCH, problem))


async def _respond(request: Request, stream: Stream, session_id: str | None, send: Send) -> None:
    async def until_gone() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        stream.queue.put_nowait(None)

    async def following() -> Json | None:
        try:
            return await asyncio.wait_for(stream.queue.get(), _KEEP_ALIVE)
        except TimeoutError:
            return {}

    watcher = asyncio.create_task(until_gone())
    try:
        message = {} if session_id else await following()
        if message and "method" not in message:  # with no session, an error's kind shows in the status
            status = _STATUS.get(part(message, "error").get("code", 0), 200)
            return await Response(wire.encode(message), status, None, "application/json")(
                request.scope, request.receive, send
            )
        fields = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]
        fields += [(headers.SESSION.encode(), session_id.encode())] if session_id else []
        await send({"type": "http.response.start", "status": 200, "headers": fields})
        while message is not None:
            event = b"event: message\ndata: " + wire.encode(message) + b"\n\n" if message else b":\n\n"
            await send({"type": "http.response.body", "body": event, "more_body": True})
            message = await following()
        return await send({"type": "http.response.body"})
    finally:
        watcher.cancel()
