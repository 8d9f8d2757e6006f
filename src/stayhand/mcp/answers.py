"""What a client is told: outcomes as tool results, and the tools that the proxy adds."""

from typing import Any

from stayhand.gate.agent_tools import HANDLERS
from stayhand.gate.gate import Gate
from stayhand.mcp import wire
from stayhand.mcp.forwarding import Exchange
from stayhand.mcp.wire import Json, part
from stayhand.model.outcome import Outcome
from stayhand.model.values import encode

OUTCOME = "stayhand/outcome"
_NOT_CARRIED_OUT = -32000
_IF_CLEAN = (
    "Not for you to do. Tell your user that a person settles it with `stayhand resolve {id}`, and that if such an "
    "error never changes anything, `fails_cleanly` under {tool} in the policy makes it an ordinary failure."
)
_ONE_ID = {
    "type": "object",
    "properties": {"action_id": {"type": "string", "description": "The action's id, which begins with act_."}},
    "required": ["action_id"],
}


def own_tools(gate: Gate) -> list[Json]:
    return [
        {
            "name": tool.__name__,
            "description": tool.__doc__,
            "inputSchema": _ONE_ID,
            "annotations": {"readOnlyHint": tool.__name__ == "action_status"},
        }
        for tool in gate.agent_tools()
        if tool.__name__ in HANDLERS
    ]


def to_call(exchange: Exchange, outcome: Outcome[Any], approve_with: str | None) -> Json:
    response = exchange.response
    if response is not None and not isinstance(response, wire.Unanswered):
        if not outcome.id or outcome.status not in ("done", "unknown") or "result" not in response:
            return response
        return {**response, "result": _with_outcome(response["result"], outcome)}
    if outcome.status == "done" and "content" in part(outcome.result) and "task" not in exchange.params:
        return _success(exchange, _with_outcome(part(outcome.result), outcome))
    told = outcome.to_dict() | ({"approve": approve_with} if approve_with else {})
    if "task" in exchange.params and not wire.revision_of(exchange.message):  # only a task or an error will do
        return wire.failure(exchange.id, _NOT_CARRIED_OUT, encode(told).decode())
    # Under an output schema, only an error may come without structured content.
    has_schema = "outputSchema" in exchange.connection.definitions.get(exchange.params["name"], {})
    return _told(exchange, outcome, told, is_error=has_schema or outcome.status != "done")


def to_follow_up(exchange: Exchange, outcome: Outcome[Any], approve_with: str | None) -> Json:
    """The answer to one of the proxy's own tools."""
    fell_short = outcome.status in ("failed", "unknown", "undo_failed", "undo_unknown", "refused")
    is_news = exchange.params["name"] == "action_status" and outcome.tool != "action_status"
    told = outcome.to_dict() | ({"approve": approve_with} if approve_with else {})
    return _told(exchange, outcome, told, is_error=fell_short and not is_news)


def _told(exchange: Exchange, outcome: Outcome[Any], told: Json, is_error: bool) -> Json:
    meta = {OUTCOME: {name: value for name, value in told.items() if name != "result"} | {"run": outcome.run_id}}
    return _success(exchange, {"content": [_text(told)], "isError": is_error, "_meta": meta})


def _with_outcome(result: Json, outcome: Outcome[Any]) -> Json:
    told = outcome.without_result()
    if outcome.status == "unknown":
        told["advice"] = _IF_CLEAN.format(id=outcome.id, tool=outcome.tool)
    added = {"_meta": {**part(result, "_meta"), OUTCOME: {**told, "run": outcome.run_id}}}
    if "undo" in told or outcome.repeat or outcome.status == "unknown":
        return {**result, **added, "content": [*(result.get("content") or ()), _text(told)]}
    return {**result, **added}


def _success(exchange: Exchange, result: Json) -> Json:
    if wire.revision_of(exchange.message):
        result = {"resultType": "complete", **result}
    return wire.success(exchange.id, result)


def _text(told: Json) -> Json:
    return {"type": "text", "text": encode(told).decode()}
