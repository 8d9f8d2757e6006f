"""Sending an allowed call to the server, and telling the gate truthfully how it ended."""

import threading
import time
from contextlib import suppress

from stayhand.mcp import wire
from stayhand.mcp.upstream import Connection, Lost, ServerError, ToolError, result_of
from stayhand.mcp.wire import Deliver, Json, part
from stayhand.model.errors import NotDone, Pause
from stayhand.model.text import shorten

_AFTER_CANCELLING = 5.0  # seconds in which the server may still say how a write ended
_TURNED_AWAY = (
    wire.PARSE_ERROR,
    wire.INVALID_REQUEST,
    wire.NO_SUCH_METHOD,
    wire.INVALID_PARAMS,
    wire.HEADER_MISMATCH,
    wire.UNSUPPORTED_REVISION,
)
# How the official SDKs begin an error result when the arguments fail the schema, before the tool is entered.
_NEVER_ENTERED = ("MCP error -32602: Input validation error", "Input validation error")
# The TypeScript SDK also uses "invalid params" for a result that fails the schema, after the tool has run.
_AFTER_RUNNING = ("output validation", "output schema", "structured content", "tools/call result")


class Exchange:
    """One request of a client, from when it arrives until it is answered or cancelled."""

    def __init__(self, message: Json, connection: Connection, reply: Deliver) -> None:
        self.message, self.connection = message, connection
        self.id, self.params = message["id"], part(message, "params")
        self.response: Json | None = None
        """The server's, if it was waited for."""
        self.passed_on = False
        """The server's response goes straight to the client."""
        self.cancelled = False
        self._reply: Deliver | None = reply
        self._sent, self._lock = False, threading.RLock()

    @property
    def is_with_server(self) -> bool:
        return self._sent and self.response is None

    def answer(self, response: Json) -> None:
        """Only the first answer counts, and none after a cancellation."""
        reply, self._reply = self._reply, None
        if reply:
            reply(response)

    def send(self, message: Json, answered: Deliver) -> None:
        with self._lock:
            if self.cancelled:
                raise NotDone("the client cancelled it before it was sent")
            self.connection.send(message, answered)
            self._sent = True

    def pass_on(self, message: Json) -> None:
        self.passed_on = True
        try:
            self.send(message, self.answer)
        except NotDone as error:
            self.answer(wire.failure(self.id, wire.INTERNAL_ERROR, str(error)))

    def cancel(self, notice: Json) -> None:
        with self._lock:
            self.cancelled, self._reply = True, None
        if self.is_with_server:
            with suppress(NotDone):
                self.connection.send(notice)
            why = "the client cancelled it, and the server did not say how it ended"
            timer = threading.Timer(0 if self.passed_on else _AFTER_CANCELLING, self.connection.abandon, (self.id, why))
            timer.daemon = True
            timer.start()

    def with_arguments(self, arguments: Json) -> Json:
        """The client's request, with the arguments that the gate judged."""
        if not arguments and "arguments" not in self.params:
            return {**self.message, "params": self.params}
        return {**self.message, "params": {**self.params, "arguments": arguments}}


def forward(exchange: Exchange, arguments: Json) -> Json:
    """For a client that is waiting. Gives the result of a call that succeeded, and raises otherwise."""
    arrived = threading.Lock()
    arrived.acquire()

    def answered(response: Json) -> None:
        exchange.response = response
        arrived.release()

    exchange.send(exchange.with_arguments(arguments), answered)
    arrived.acquire()
    response = exchange.response or {}
    if _task_in(part(response, "result")):
        exchange.answer(response)  # the client follows the task for itself
    return _ending(exchange.connection, response, part(exchange.params, "_meta"))


def forward_later(connection: Connection, definition: Json, arguments: Json) -> Json:
    """For an action whose client was answered long ago."""
    params = {"name": definition["name"], "arguments": arguments}
    if part(definition, "execution").get("taskSupport") == "required" and not connection.revision:
        params["task"] = {}
    return _ending(connection, connection.exchange(connection.own_request("tools/call", params)), {})


def _ending(connection: Connection, response: Json, meta: Json) -> Json:
    try:
        result = result_of(response)
    except ServerError as error:
        code, text = error.error.get("code"), str(error).lower()
        if code == wire.OPEN_A_LINK_FIRST or code == wire.MISSING_CAPABILITY:
            raise Pause from None
        if code in _TURNED_AWAY and not any(words in text for words in _AFTER_RUNNING):
            raise NotDone(shorten(str(error), 500)) from None
        raise
    if result.get("resultType") == "input_required":
        raise Pause
    if task := _task_in(result):
        result = _task_result(connection, task, meta)
    if result.get("isError"):
        text = wire.text_of(result)
        told = f"the server said: {shorten(text, 500)}"
        raise NotDone(told) if text.startswith(_NEVER_ENTERED) else ToolError(told, text)
    return result


def _task_in(result: Json) -> Json:
    task = result if result.get("resultType") == "task" else part(result, "task")
    return task if "taskId" in task else {}


def _task_result(connection: Connection, task: Json, meta: Json) -> Json:
    """A task that was accepted has not yet happened, so the action runs until the task ends."""
    asking = {"taskId": task["taskId"]}
    if connection.revision:
        asking["_meta"] = {wire.CAPABILITIES: part(meta, wire.CAPABILITIES)}
    try:
        while (task := connection.request("tasks/get", asking)).get("status") in ("working", "input_required"):
            time.sleep(min(max(task.get("pollIntervalMs") or task.get("pollInterval") or 500, 50), 5000) / 1000)
        if task.get("status") != "completed":
            why = task.get("statusMessage") or part(task, "error").get("message") or "no reason given"
            raise Lost(f"its task ended as {task.get('status')}: {why}")
        return part(task, "result") if connection.revision else connection.request("tasks/result", asking)
    except NotDone as error:  # it was the question that went unsent, not the call
        raise Lost(f"its task could not be followed: {error}") from None
