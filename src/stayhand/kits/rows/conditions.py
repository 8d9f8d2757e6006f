"""Conditions and values, given as data, turned into bound parameters. No text of a model's becomes SQL."""

import operator
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter, ValidationError

from stayhand.model.errors import BadInput
from stayhand.model.text import did_you_mean

Column = sa.Column[Any]
Condition = sa.ColumnElement[bool]

_MOST_CHOICES = 10_000
_COMPARISONS: dict[str, Callable[[Any, Any], Condition]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
}
_TESTS = (*_COMPARISONS, "in", "not_in")


def conditions(where: Mapping[str, Any], columns: Mapping[str, Column]) -> list[Condition]:
    found = []
    for name, wanted in where.items():
        tests = wanted if isinstance(wanted, Mapping) else {"in" if isinstance(wanted, list) else "eq": wanted}
        if not tests:
            raise BadInput(f"the condition on `{name}` is empty")
        found += [_condition(named(name, columns), test, value) for test, value in tests.items()]
    return found


def named(name: str, columns: Mapping[str, Column]) -> Column:
    if name not in columns:
        raise BadInput(f"`{name:.60}` is not a column that can be used here; {did_you_mean(name, columns)}")
    return columns[name]


def typed(column: Column, value: Any) -> Any:
    """A JSON value as the column's own type. SQLite would store or compare anything at all."""
    kind = column.type
    if value is None or isinstance(kind, sa.JSON):
        return value
    if isinstance(kind, sa.Enum) and not isinstance(value, kind.enum_class or ()):
        if value not in kind.enums:
            raise BadInput(f"`{column.name}`: {did_you_mean(str(value), kind.enums)}")
        return value
    try:
        python_type: type = kind.python_type
    except NotImplementedError:
        return value
    if isinstance(value, bool) and python_type not in (bool, object):
        raise BadInput(f"`{column.name}` does not hold true or false")
    try:
        value = _adapter(python_type).validate_python(value)
    except ValidationError as error:
        raise BadInput(f"`{column.name}`: {error.errors()[0]['msg']}") from None
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)  # SQLite drops the offset
        return value if getattr(kind, "timezone", False) else value.replace(tzinfo=None)
    return value


def _condition(column: Column, test: str, value: Any) -> Condition:
    if test not in _TESTS:
        raise BadInput(f"`{test!s:.60}` is not a comparison; {did_you_mean(str(test), _TESTS)}")
    if test in _COMPARISONS:
        if value is None and test not in ("eq", "ne"):
            raise BadInput(f"`{column.name}`: null can be compared only with eq or ne")
        given = None if value is None else sa.literal(typed(column, value), column.type)
        return _COMPARISONS[test](column, given)
    # An empty `not_in` would match every row, and a null in either list matches none.
    if not isinstance(value, list) or not 0 < len(value) <= _MOST_CHOICES or None in value:
        raise BadInput(f"`{column.name}`: `{test}` takes a list of 1 to {_MOST_CHOICES:,} values, none of them null")
    choices = [typed(column, item) for item in value]
    return column.in_(choices) if test == "in" else column.not_in(choices)


@cache
def _adapter(python_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(python_type)
