"""Putting a request for approval to the client's user, by elicitation."""

import secrets
import threading
import time
from typing import Any, NamedTuple

from stayhand.gate.gate import Gate
from stayhand.mcp import log, wire
from stayhand.mcp.forwarding import Exchange
from stayhand.mcp.wire import Deliver, Json, part
from stayhand.model.errors import Error
from stayhand.model.outcome import Outcome
from stayhand.oversight.operator import Operator

_PATIENCE = 45.0  # less than the minute for which common clients wait; a later answer still counts
_MOST_OPEN = 1000
_KEY, _STATE = "stayhand_approval", "stayhand-approval-"
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve this action", "default": False}},
    "required": ["approve"],
}


class Question(NamedTuple):
    action_id: str
    digest: str
    call: tuple[Any, Any]


class Asker:
    """For one client. An answer counts once, and only for the digest that was shown."""

    def __init__(self, gate: Gate, person: str, send: Deliver) -> None:
        self.declared: Json = {}
        """The capabilities that the client gave in its handshake."""
        self._operator, self._send = Operator(person, store=gate.ledger, via="elicitation"), send
        self._open: dict[Any, tuple[Question, threading.Event]] = {}

    def can_ask(self, exchange: Exchange) -> bool:
        stateless = wire.revision_of(exchange.message)
        modes = (part(exchange.params, "_meta", wire.CAPABILITIES) if stateless else self.declared).get("elicitation")
        return isinstance(modes, dict) and ("form" in modes or not modes)

    def ask(self, exchange: Exchange, outcome: Outcome[Any]) -> bool:
        """False if the question was itself the answer to the call, which the client will now make again."""
        card, key = self._operator.show(outcome.id), _STATE + secrets.token_hex(16)
        params = {"message": f"stayhand: approve this action?\n\n{card}", "requestedSchema": _FORM}
        answered = threading.Event()
        for forgotten in list(self._open)[:-_MOST_OPEN]:
            self._open.pop(forgotten, None)
        self._open[key] = Question(outcome.id, card.digest, _call_in(exchange)), answered
        if wire.revision_of(exchange.message):
            asking = {_KEY: {"method": "elicitation/create", "params": {"mode": "form", **params}}}
            result = {"resultType": "input_required", "inputRequests": asking, "requestState": key}
            exchange.answer(wire.success(exchange.id, result))
            return False
        self._send(wire.request(key, "elicitation/create", params))
        end = time.monotonic() + _PATIENCE
        while not (answered.wait(0.25) or exchange.cancelled) and time.monotonic() < end:
            if self._operator.peek(outcome.id).status != "awaiting_approval":  # it was answered elsewhere
                break
        return True

    def is_answer(self, message: Json) -> bool:
        return "method" not in message and _is_ours(message.get("id"))

    def take_answer(self, response: Json) -> None:
        if found := self._open.pop(response["id"], None):
            self.decide(found[0], part(response, "result"))
            found[1].set()

    def answer_in(self, exchange: Exchange) -> tuple[Question, Json] | None:
        """The answer that this call comes back with. It is taken out of the call, so the server never sees it."""
        state = exchange.params.get("requestState")
        if not _is_ours(state):
            return None
        answer = part(exchange.params, "inputResponses", _KEY)
        exchange.params = {k: v for k, v in exchange.params.items() if k not in ("requestState", "inputResponses")}
        found = self._open.pop(state, None)
        return (found[0], answer) if found and found[0].call == _call_in(exchange) else None

    def close(self) -> None:
        for _, answered in list(self._open.values()):
            answered.set()

    def decide(self, question: Question, answer: Json) -> None:
        try:
            if answer.get("action") == "accept" and part(answer, "content").get("approve") is True:
                self._operator.approve(question.action_id, digest=question.digest)
            elif answer.get("action") in ("accept", "decline"):  # closing the form leaves it waiting
                self._operator.reject(question.action_id)
        except Error as error:
            log.say(str(error))


def _is_ours(key: object) -> bool:
    return isinstance(key, str) and key.startswith(_STATE)


def _call_in(exchange: Exchange) -> tuple[Any, Any]:
    return exchange.params["name"], exchange.params.get("arguments")
