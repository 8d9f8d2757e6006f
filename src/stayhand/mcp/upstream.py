"""The server behind the proxy: one connection to it, which carries a client's requests and the proxy's own."""

import itertools
import secrets
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from stayhand.mcp import wire
from stayhand.mcp.child import Child
from stayhand.mcp.wire import Deliver, Json, RequestId, part
from stayhand.model.errors import Error, NotDone

_PATIENCE = 120.0  # for a handshake or a list; a launcher may first have to download the server


class Upstream(Protocol):
    """What previews and undos use. Both methods block, and raise `ServerError`, `Lost` or, if unsent, `NotDone`."""

    def call_tool(self, name: str, arguments: Mapping[str, Any]) -> Json:
        """The raw result, which may have `isError`. It does not pass through the gate."""

    def list_tools(self) -> list[Json]: ...


class ServerError(Error):
    """The server answered with a JSON-RPC error."""

    def __init__(self, error: Json) -> None:
        super().__init__(f"the server answered: {error.get('message')}")
        self.error, self.said = error, str(error.get("message"))


class ToolError(Error):
    """A tool's result had `isError`. That alone does not prove that it changed nothing."""

    def __init__(self, message: str, said: str = "") -> None:
        super().__init__(message)
        self.said = said or message


class Lost(Error):
    """A request was sent, and no answer will come."""


class Connection:
    """`command` starts the server, or is its URL alone. `relay` gets whatever is no answer to a request."""

    def __init__(
        self,
        command: Sequence[str],
        headers: Mapping[str, str] | None = None,
        relay: Deliver | None = None,
        ended: Callable[[], None] = lambda: None,
        withheld: Collection[str] = (),
    ) -> None:
        self.revision: str | None = None
        """Set if the server is spoken to without a handshake, so that each request must name it."""
        self.is_open = True
        self.definitions: dict[str, Json] = {}
        self.list_version, self.declared_version = 1, 0  # they differ while the gate's tools are out of date
        self.listing = threading.Lock()
        self._relay, self._ended = relay or self._answer_alone, ended
        self._pending: dict[RequestId, Deliver] = {}
        self._prefix, self._numbers = f"stayhand-{secrets.token_hex(8)}-", itertools.count(1)
        self._lock = threading.Lock()
        self._link: wire.Link
        if is_url(command):
            from stayhand.mcp.remote import Remote

            self._link = Remote(command[0], headers or {}, self.definitions, self._receive, self._end)
        else:
            self._link = Child(command, self._receive, self._end, withheld)

    def new_id(self) -> str:
        """One that no client's or server's can collide with."""
        return f"{self._prefix}{next(self._numbers)}"

    def send(self, message: Json, answered: Deliver | None = None) -> None:
        """Unless this raises `NotDone`, `answered` is called once, with `wire.Unanswered` if need be."""
        with self._lock:
            if not self.is_open:
                raise NotDone("the server is not running")
            if answered and self._pending.setdefault(message["id"], answered) is not answered:
                raise NotDone("an earlier request with the same id is still open")
        try:
            self._link.send(message)
        except NotDone:
            if answered is None or self._pending.pop(message["id"], None) is not None:
                raise

    def abandon(self, request_id: RequestId, why: str) -> None:
        if answered := self._pending.pop(request_id, None):
            answered(wire.unanswered(request_id, why))

    def exchange(self, message: Json, timeout: float | None = None) -> Json:
        """Send a request and wait for the whole response."""
        answers = SimpleQueue[Json]()
        self.send(message, answers.put)
        try:
            return answers.get(timeout=timeout)
        except Empty:
            self.abandon(message["id"], f"the server did not answer {message['method']} in {timeout:g} s")
            return answers.get()

    def own_request(self, method: str, params: Json) -> Json:
        if self.revision:
            params = {**params, "_meta": {wire.REVISION: self.revision, wire.CAPABILITIES: {}, **part(params, "_meta")}}
        return wire.request(self.new_id(), method, params)

    def request(self, method: str, params: Json, timeout: float | None = None) -> Json:
        return result_of(self.exchange(self.own_request(method, params), timeout))

    def call_tool(self, name: str, arguments: Mapping[str, Any]) -> Json:
        result = self.request("tools/call", {"name": name, "arguments": dict(arguments)})
        if result.get("resultType") == "input_required":
            raise NotDone(f"{name} asks for input, and there is nobody to give it")
        return result

    def list_tools(self) -> list[Json]:
        tools: list[Json] = []
        cursors: list[Any] = []
        while True:
            page = self.request("tools/list", {"cursor": cursors[-1]} if cursors else {}, _PATIENCE)
            tools += self.note_tools(page)
            if not page.get("nextCursor") or page["nextCursor"] in cursors:
                return tools
            cursors.append(page["nextCursor"])

    def note_tools(self, page: Json) -> list[Json]:
        tools = [tool for tool in page.get("tools") or () if isinstance(part(tool).get("name"), str)]
        self.definitions.update({tool["name"]: tool for tool in tools})
        return tools

    def introduce(self) -> None:
        """Open the conversation, where there is no client to do so."""
        us = {"name": "stayhand", "version": version("stayhand")}
        hello = {"protocolVersion": wire.HANDSHAKE_REVISION, "capabilities": {}, "clientInfo": us}
        try:
            self.request("initialize", hello, _PATIENCE)
        except ServerError:
            self.revision = wire.STATELESS_REVISION
            self.request("server/discover", {"_meta": {wire.CLIENT: us}}, _PATIENCE)
        else:
            self.send(wire.notification("notifications/initialized", {}))

    def close(self) -> None:
        self._link.close()
        self._end("the connection to the server was closed")

    def _receive(self, message: Json) -> None:
        if "method" in message:
            self.list_version += message["method"] == "notifications/tools/list_changed"
            self._relay(message)
        elif not wire.is_id(message.get("id")):
            self._relay(message)
        elif answered := self._pending.pop(message["id"], None):
            answered(message)

    def _answer_alone(self, message: Json) -> None:
        if "method" in message and "id" in message:
            refusal = wire.failure(message["id"], wire.NO_SUCH_METHOD, "there is no client to ask")
            with suppress(NotDone):
                self.send(wire.success(message["id"], {}) if message["method"] == "ping" else refusal)

    def _end(self, why: str) -> None:
        with self._lock:
            was_open, self.is_open = self.is_open, False
        for request_id in list(self._pending):
            self.abandon(request_id, why)
        if was_open:
            self._ended()


@contextmanager
def open_upstream(
    command: Sequence[str], headers: Mapping[str, str] | None = None, withheld: Collection[str] = ()
) -> Iterator[Connection]:
    """Start a server, or reach one by its URL, with no client in front. `withheld` names variables."""
    with closing(Connection(command, headers, withheld=withheld)) as connection:
        connection.introduce()
        yield connection


def is_url(command: Sequence[str]) -> bool:
    return len(command) == 1 and command[0].startswith(("http://", "https://"))


def result_of(response: Json) -> Json:
    if isinstance(response, wire.Unanswered):
        raise (NotDone if isinstance(response, wire.Undelivered) else Lost)(response["error"]["message"])
    if not isinstance(response.get("result"), dict):
        raise ServerError(part(response, "error"))
    return part(response, "result")
