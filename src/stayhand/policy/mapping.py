"""An effect worked out from the policy's `effect:` mapping, for tools that have no preview in code."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from stayhand.model.effect import Effect, distinct
from stayhand.model.errors import PolicyError
from stayhand.model.money import Money
from stayhand.model.run import Run
from stayhand.model.values import pack, shown
from stayhand.policy.expressions import Expression, Inputs
from stayhand.policy.schema import EffectMapping

_LISTS = ("targets", "recipients", "links")
_SINGLES = ("tenant", "account", "count", "summary", "uncertain", "reason_code", "justification")
_TABLES = ("affected", "facts", "changes")
PREVIEWED = "stayhand.preview"
"""Where, in an effect's `restore`, the result of the policy's `preview:` call is kept."""


class Mapper:
    def __init__(self, mapping: EffectMapping, currency: str | None) -> None:
        self._currency = currency
        self._lists = {name: [Expression(source) for source in getattr(mapping, name)] for name in _LISTS}
        self._singles = {
            name: Expression(source)
            for name in (*_SINGLES, "amount", "currency")
            if (source := getattr(mapping, name)) is not None
        }
        self._tables = {
            name: {key: Expression(source) for key, source in getattr(mapping, name).items()} for name in _TABLES
        }
        self.expressions = [
            *(expression for group in self._lists.values() for expression in group),
            *self._singles.values(),
            *(expression for table in self._tables.values() for expression in table.values()),
        ]
        self._inputs = Inputs(self.expressions)

    def extend(self, effect: Effect, arguments: dict[str, Any], run: Run) -> Effect:
        """Add to what the preview found, if there was one. Where both give a value, the preview's stands."""
        previewed = {}
        if "preview" in self._inputs.paths and isinstance(effect.restore, dict) and PREVIEWED in effect.restore:
            previewed["preview"] = pack(effect.restore[PREVIEWED])
        context = self._inputs.context(run, args=arguments, **previewed)

        def value(expression: Expression) -> Any:
            return expression.unless_absent(context, arguments)

        found: dict[str, Any] = {}
        for name, group in self._lists.items():
            found[name] = distinct([*getattr(effect, name), *flatten([value(item) for item in group])])
        for name, table in self._tables.items():
            mapped = {key: item for key, expression in table.items() if (item := value(expression)) is not None}
            own = getattr(effect, name)
            found[name] = mapped | dict(own or {}) if mapped and not isinstance(own, str) else own
        for name in _SINGLES:
            if name in self._singles and not getattr(effect, name):
                found[name] = value(self._singles[name])
        if effect.amount is None and "amount" in self._singles:
            amount = self._amount(value(self._singles["amount"]), arguments)
            currency = value(self._singles["currency"]) if "currency" in self._singles else None
            found["amount"] = None if amount is None else Money(amount, currency or self._currency or "")
        try:
            return replace(effect, **found)
        except ValueError as error:
            raise PolicyError(f"the policy's `effect:` mapping gave a bad value: {error}") from None

    def _amount(self, evaluated: Any, arguments: dict[str, Any]) -> Any:
        # CEL has only floats, so an amount that is just an argument is taken as it was given.
        name = self._singles["amount"].source.strip().removeprefix("args.")
        return shown(arguments[name]) if name in arguments else evaluated


def flatten(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from flatten(item)
    elif value is not None:
        yield int(value) if isinstance(value, float) and value.is_integer() else value
