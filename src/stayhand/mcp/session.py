"""One client and its connection to the server. Tool calls go through the gate, and the rest is relayed."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from stayhand.gate.agent_tools import HANDLERS
from stayhand.mcp import answers, log, wire
from stayhand.mcp.asking import Asker
from stayhand.mcp.callers import Runs
from stayhand.mcp.forwarding import Exchange
from stayhand.mcp.guarded import GuardedServer, serving
from stayhand.mcp.screening import CALL, misspelling
from stayhand.mcp.upstream import Connection
from stayhand.mcp.wire import Deliver, Json, RequestId, part
from stayhand.model.errors import Error, NotDone, Pause
from stayhand.model.outcome import Outcome

RUN = "stayhand/run"
_CALLS_AT_ONCE = 256
_AFTER_APPROVAL = 10.0  # seconds for the worker to take an action up; once sent, it is waited for like any call


@dataclass(frozen=True)
class Proxy:
    """What every session shares."""

    server: GuardedServer
    command: Sequence[str]
    headers: Mapping[str, str]
    person: str
    """Who answers an elicitation, unless a token says."""
    approve_command: Callable[[str], str]


class Session:
    def __init__(self, proxy: Proxy, runs: Runs, relay: Deliver, ended: Callable[[], None]) -> None:
        self._proxy, self._server, self._gate, self._runs = proxy, proxy.server, proxy.server.gate, runs
        self._asker = Asker(self._gate, runs.caller.actor or proxy.person, relay)
        self._open: dict[RequestId, Exchange] = {}
        self._threads = ThreadPoolExecutor(_CALLS_AT_ONCE, "stayhand call")
        self._busy: set[object] = set()
        self._idle = threading.Condition()
        self.connection = Connection(proxy.command, proxy.headers, relay, ended)

    def receive(self, message: Json, reply: Deliver) -> None:
        """Take a screened message. It never waits for the server's answer or the client's."""
        method = message.get("method")
        if method is not None and "id" in message:
            return self._request(message, reply)
        if self._asker.is_answer(message):
            return self._in_background(partial(self._asker.take_answer, message))
        if method == "notifications/cancelled":
            request_id = part(message, "params").get("requestId")
            if wire.is_id(request_id) and (exchange := self._open.pop(request_id, None)):  # type: ignore[arg-type]
                exchange.cancel(message)
            return None
        with suppress(NotDone):
            self.connection.send(message)
        if method == "notifications/initialized":
            self._in_background(self._catch_up)
        return None

    def finish(self, timeout: float) -> bool:
        """The client has gone. Wait for the calls in hand; false if some remain."""
        self._asker.close()
        with self._idle:
            return self._idle.wait_for(lambda: not self._busy, timeout)

    def close(self) -> None:
        self.connection.close()
        self.finish(5)  # calls that were cut off are being recorded as unknown
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _request(self, message: Json, reply: Deliver) -> None:
        method, request_id, connection = message["method"], message["id"], self.connection

        def answered(response: Json) -> None:
            self._open.pop(request_id, None)
            if method == "server/discover" and "result" in response:
                self._in_background(self._catch_up)
            reply(response)

        exchange = Exchange(message, connection, answered)
        if self._open.setdefault(request_id, exchange) is not exchange:
            return reply(wire.failure(request_id, wire.INVALID_REQUEST, "a request with this id is still open"))
        if method == "initialize":
            connection.revision, self._asker.declared = None, part(message, "params", "capabilities")
        else:
            connection.revision = wire.revision_of(message) or connection.revision
        if method == CALL and self._server.is_plain_read(connection, exchange.params["name"]):
            return self._serve(self._call, exchange)
        if method in (CALL, "tools/list"):
            return self._in_background(partial(self._serve, self._call if method == CALL else self._list, exchange))
        return exchange.pass_on(message)

    def _serve(self, handler: Callable[[Exchange, str], None], exchange: Exchange) -> None:
        try:
            run = self._runs.choose(part(exchange.params, "_meta").get(RUN))
            self._runs.within(run, partial(handler, exchange, run))
        except Exception as error:
            if not isinstance(error, Error | Pause):
                logging.getLogger("stayhand").exception("%s failed", exchange.message["method"])
            exchange.answer(exchange.response or wire.failure(exchange.id, wire.INTERNAL_ERROR, str(error)))

    def _list(self, exchange: Exchange, run: str) -> None:
        self._catch_up()
        if exchange.cancelled:
            return None
        response = self.connection.exchange(exchange.message)
        if "result" not in response:
            return exchange.answer(response)
        page = part(response, "result")
        tools = self.connection.note_tools(page)
        self._server.declare(tools)
        usable = {tool.__name__ for tool in self._gate.tools()}
        tools = [tool for tool in tools if tool["name"] in usable]
        page = {**page, "tools": tools if exchange.params.get("cursor") else [*tools, *answers.own_tools(self._gate)]}
        if "cacheScope" in page and self._runs.caller.surface:
            page["cacheScope"] = "private"
        return exchange.answer({**response, "result": page})

    def _call(self, exchange: Exchange, run: str) -> None:
        server, name = self._server, exchange.params["name"]
        serving.set(exchange)
        server.connection_of_run[run] = self.connection
        if not server.is_caught_up(self.connection, name):
            server.catch_up(self.connection, None if name in HANDLERS else name)
        known = part(self.connection.definitions.get(name), "inputSchema", "properties")
        if wrong := misspelling(part(exchange.params, "arguments"), known):
            return exchange.answer(wire.failure(exchange.id, wire.INVALID_PARAMS, f"the argument {wrong}"))
        outcome = self._decide(exchange)
        if outcome is None or exchange.passed_on:
            return None
        advice = None
        if outcome.status == "awaiting_approval":
            command = self._proxy.approve_command(outcome.id)
            log.say(f"{outcome.tool} is waiting for approval: {command}")
            advice = f"Not for you to run. Tell your user that a person approves it with: {command}"
        return exchange.answer(
            (answers.to_follow_up if name in HANDLERS else answers.to_call)(exchange, outcome, advice)
        )

    def _decide(self, exchange: Exchange) -> Outcome[Any] | None:
        """None if the client has been sent a question instead."""
        if answered := self._asker.answer_in(exchange):
            question, answer = answered
            with self._server.heard_by(exchange, question.action_id):
                self._asker.decide(question, answer)
                return self._after_answer(exchange, question.action_id)
        outcome = self._through_gate(exchange)
        if outcome.status != "awaiting_approval" or not self._may_ask(exchange, outcome):
            return outcome
        with self._server.heard_by(exchange, outcome.id):
            return self._after_answer(exchange, outcome.id) if self._asker.ask(exchange, outcome) else None

    def _through_gate(self, exchange: Exchange) -> Outcome[Any]:
        return self._gate.call(exchange.params["name"], exchange.params.get("arguments", {}))

    def _may_ask(self, exchange: Exchange, outcome: Outcome[Any]) -> bool:
        alone = self._runs.caller.elicit and not self._gate.policy.document.approvals.groups
        is_own = outcome.cancel is not None and exchange.params["name"] != "action_status"
        return alone and is_own and self._asker.can_ask(exchange)

    def _after_answer(self, exchange: Exchange, action_id: str) -> Outcome[Any]:
        outcome = self._gate.outcome(action_id)
        if outcome.status not in ("ready", "running") or exchange.cancelled:
            return outcome
        outcome = outcome.wait(_AFTER_APPROVAL)
        while outcome.status == "running" and (exchange.is_with_server or exchange.response):
            outcome = outcome.wait(_AFTER_APPROVAL)
        # A read, or a call that has questions of its own, runs only when its caller makes it again.
        needs_caller = outcome.status == "ready" and outcome.record.needs_caller and not exchange.response
        return self._through_gate(exchange) if needs_caller and exchange.params["name"] not in HANDLERS else outcome

    def _catch_up(self) -> None:
        with suppress(Error):  # a server need not have tools; a call to one reports the error
            self._server.catch_up(self.connection)

    def _in_background(self, work: Callable[[], None]) -> None:
        def done(future: object) -> None:
            with self._idle:
                self._busy.discard(future)
                self._idle.notify_all()

        with suppress(RuntimeError):  # the session has been closed
            future = self._threads.submit(work)
            self._busy.add(future)
            future.add_done_callback(done)
