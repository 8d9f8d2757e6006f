"""A preview and an undo that the policy declares as calls to the server's own tools."""

from collections.abc import Container, Mapping
from typing import Any

from stayhand.gate.context import ActionView, current
from stayhand.mcp.kits.base import data_of, look, make_calls
from stayhand.mcp.upstream import Upstream
from stayhand.mcp.wire import Json
from stayhand.model.effect import Effect
from stayhand.model.errors import NotDone, PolicyError
from stayhand.model.values import pack
from stayhand.policy.expressions import Expression, Inputs
from stayhand.policy.mapping import PREVIEWED
from stayhand.policy.schema import ToolRules


class DeclaredCalls:
    def __init__(self, rules: ToolRules, server: Upstream, changed: Container[str]) -> None:
        self._rules, self._server, self._changed = rules, server, changed

    def hooks(self) -> Json:
        return {"preview": self._preview} | ({"undo": self._undo} if self._rules.undo else {})

    def _preview(self, arguments: Json) -> Effect:
        return Effect(restore={PREVIEWED: self._look(_Values(current(), arguments))} if self._rules.preview else {})

    def _look(self, values: "_Values") -> Any:
        call = self._rules.preview
        assert call is not None  # a policy that needs one and has none does not load
        if call.tool in self._changed:
            raise NotDone(f"the definition of {call.tool} has changed, so it may no longer be a read; pin it again")
        return look(self._server, call.tool, values.arguments(call.args))

    def _undo(self, action: ActionView) -> None:
        rules, values = self._rules, _Values(action, action.arguments)
        if PREVIEWED in (kept := action.effect.restore or {}):
            values.add("preview", kept[PREVIEWED])
        if isinstance(action.result, dict):  # else it was never learned, or too large to keep
            values.add("result", data_of(action.result))
        try:
            if rules.undo_if:
                if Expression(rules.undo_if).uses("now"):
                    values.add("now", self._look(values))
                if not values.holds(rules.undo_if):
                    raise NotDone("it has changed since that action: the policy's `undo_if` does not hold")
            # All are worked out before any is made, so that a slip in the policy cannot leave half an undo.
            calls = [(c.tool, values.arguments(c.args)) for c in rules.undo if not c.when or values.holds(c.when)]
        except PolicyError as error:
            raise NotDone(f"the policy's undo cannot be worked out: {error}") from None
        make_calls(self._server, calls)


class _Values:
    """What the expressions of one call can see."""

    def __init__(self, action: ActionView, arguments: Json) -> None:
        self._run, self._packed = action.run, {"args": pack(arguments)}

    def add(self, name: str, value: Any) -> None:
        self._packed[name] = pack(value)

    def holds(self, source: str) -> bool:
        condition = Expression(source)
        return condition.holds(Inputs([condition]).context(self._run, **self._packed))

    def arguments(self, sources: Mapping[str, str]) -> Json:
        """One that needs an absent argument is left out. A null from anywhere else is a value to put back."""
        expressions = {name: Expression(source) for name, source in sources.items()}
        context = Inputs(expressions.values()).context(self._run, **self._packed)
        found = {name: item.unless_absent(context, self._packed["args"], ...) for name, item in expressions.items()}
        return {name: value for name, value in found.items() if value is not ...}
