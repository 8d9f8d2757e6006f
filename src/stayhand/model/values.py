"""Python values as JSON that gives the same values back, without pickle.

A *packed* value is JSON. What JSON lacks becomes `{"$": tag, "v": content}`.
"""

import base64
import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, cast
from uuid import UUID

import msgspec

from stayhand.model.errors import BadInput
from stayhand.model.money import EXACT
from stayhand.model.text import masked, storable

MAX_DEPTH = 64
MAX_BYTES = 16 * 1024 * 1024
_TOO_MANY_DIGITS = "a number has more than 1,200 digits"

encode = msgspec.json.Encoder().encode
encode_sorted = msgspec.json.Encoder(order="deterministic").encode


# Each row: the type, its tag, how to write it and how to read it. `datetime` is a `date`, so it comes first.
_SCALARS: list[tuple[Any, str, Callable[[Any], Any], Callable[[Any], Any]]] = [
    (Decimal, "decimal", str, Decimal),
    (datetime, "datetime", datetime.isoformat, datetime.fromisoformat),
    (date, "date", date.isoformat, date.fromisoformat),
    (time, "time", time.isoformat, time.fromisoformat),
    (timedelta, "timedelta", lambda v: [v.days, v.seconds, v.microseconds], lambda v: timedelta(*v)),
    (bytes | bytearray | memoryview, "bytes", lambda v: base64.b64encode(v).decode(), base64.b64decode),
    (UUID, "uuid", str, UUID),
    (PurePath, "path", lambda v: _text(str(v)), Path),
    (float, "float", repr, float),  # infinities and NaN
]
_KEEP_THEIR_TYPE = {dict, tuple, set, Decimal, date, timedelta, bytes, UUID, type(Path())}
_TEXT_ONLY = frozenset([str])
_ONE_SPELLING = frozenset([str, int, bool, type(None)])
_READERS = {tag: read for _, tag, _, read in _SCALARS}


def pack(value: Any, *, exact: bool = False, other: Callable[[Any], Any] | None = None) -> Any:
    """Models, dataclasses and enums become their contents, unless `exact`. `other` stands in for the rest."""
    return Packer(exact=exact, other=other).pack(value, 0)


class Packer:
    """Packs values, up to `room` bytes in all."""

    def __init__(
        self,
        *,
        exact: bool = False,
        other: Callable[[Any], Any] | None = None,
        finite: bool = False,
        room: float = MAX_BYTES,
    ) -> None:
        self.exact, self.other, self.finite, self.room = exact, other, finite, room
        self.converted = False  # something will unpack as another type than it had

    def pack(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            self.room -= len(value if value.isascii() else _utf8(value))
        self.room -= 2
        if self.room < 0:
            raise _too_large()
        if kind is str or value is None or kind is bool or (kind is float and math.isfinite(value)):
            return value
        if kind is int:
            if value.bit_length() > 4096:
                raise BadInput(_TOO_MANY_DIGITS)
            return value
        if depth >= MAX_DEPTH and isinstance(value, Iterable):
            raise BadInput(f"it is nested deeper than {MAX_DEPTH} levels")
        if kind is list:
            return self.items(value, depth)
        if kind not in _KEEP_THEIR_TYPE:
            self.converted = True
        if kind is dict or isinstance(value, Mapping):
            if _TEXT_ONLY.issuperset(map(type, value)) and "$" not in value:
                self.pack("::".join(value), 0)  # all the keys at once
                return {key: self.pack(item, depth + 1) for key, item in value.items()}
            return {"$": "map", "v": [self.items(pair, depth) for pair in value.items()]}
        if isinstance(value, tuple):
            return {"$": "tuple", "v": self.items(value, depth)}
        if isinstance(value, set | frozenset):
            return {"$": "set", "v": sorted(self.items(value, depth), key=encode_sorted)}
        return self.scalar(value) or self.pack(self.contents(value), depth)

    def items(self, values: Iterable[Any], depth: int) -> list[Any]:
        if isinstance(values, list) and 2 * len(values) > self.room:
            self.spend(2 * len(values))
        return [self.pack(item, depth + 1) for item in values]

    def scalar(self, value: Any) -> dict[str, Any] | None:
        if isinstance(value, float) and math.isfinite(value):
            return None
        if self.finite and isinstance(value, float | Decimal) and not Decimal(value).is_finite():
            raise BadInput(f"{value} is not a finite number")
        if isinstance(value, Decimal) and abs(value.adjusted()) > 1200:
            raise BadInput(_TOO_MANY_DIGITS)
        for kind, tag, write, _ in _SCALARS:
            if isinstance(value, kind):
                self.spend(len(value) if tag == "bytes" else 16)
                return {"$": tag, "v": write(value)}
        return None

    def contents(self, value: Any) -> Any:
        if not self.exact and not isinstance(value, type):
            if isinstance(value, Enum):
                return value.value
            if isinstance(value, str):
                return str.__str__(value)
            for builtin in (int, float, list):
                if isinstance(value, builtin):
                    return cast(Any, builtin)(value)
            if hasattr(type(value), "model_fields"):
                return _model_contents(value)
            if dataclasses.is_dataclass(value):
                return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            if isinstance(value, msgspec.Struct):
                return msgspec.structs.asdict(value)
            if type(value).__module__ in ("ipaddress", "pydantic.networks", "fractions"):
                return str(value)
        if self.other:
            return self.other(value)
        raise BadInput(f"a {type(value).__name__} cannot be stored; use numbers, text, dates, lists and dicts")

    def spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise _too_large()


def _too_large() -> BadInput:
    return BadInput(f"it is larger than {MAX_BYTES // 1024 // 1024} MiB")


def _model_contents(model: Any) -> Any:
    """A pydantic model's real values. Its own dump could leave out or rewrite what the tool will use."""
    if getattr(model, "__pydantic_root_model__", False):
        return model.root
    fields = type(model).model_fields
    return {(name in fields and fields[name].alias) or name: item for name, item in model}


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise BadInput("it holds text that is not valid Unicode") from None


def _text(text: str) -> str:
    _utf8(text)
    return text


def _reader(leaf: Callable[[str, Any], Any], exact: bool) -> Callable[[Any], Any]:
    def read(packed: Any) -> Any:
        kind = type(packed)
        if kind is list:
            return [read(item) for item in packed]
        if kind is not dict:
            return packed
        if "$" not in packed:
            return {key: read(item) for key, item in packed.items()}
        tag, content = packed["$"], packed["v"]
        if tag == "map":
            return {_hashable(read(key)) if exact else str(read(key)): read(item) for key, item in content}
        if tag == "set" and exact:
            return {_hashable(item) for item in read(content)}
        if tag in ("tuple", "set"):
            return tuple(read(content)) if exact else read(content)
        return leaf(tag, content)

    return read


def _hashable(value: Any) -> Any:
    """A key or a set's member that was a frozen dataclass or a frozenset, and unpacked as a dict or a set."""
    if isinstance(value, set):
        return frozenset(value)
    if isinstance(value, dict | list | tuple):
        return tuple(map(_hashable, value.items() if isinstance(value, dict) else value))
    return value


def _shown(tag: str, content: Any) -> Any:
    return str(timedelta(*content)) if tag == "timedelta" else content


def _for_rules(tag: str, content: Any) -> Any:
    if tag == "decimal":
        return comparable(Decimal(content))
    if tag in ("timedelta", "float", "bytes"):
        return _READERS[tag](content)
    if tag == "datetime" and (moment := datetime.fromisoformat(content)).tzinfo:
        return moment.astimezone(UTC)  # CEL would read its hours at whatever offset the model chose
    return content


def comparable(number: Decimal) -> float:
    """CEL has only floats. One that lost digits is nudged, to fall on the right side of any threshold."""
    nearest = float(number)
    if not number.is_finite() or (printed := Decimal(repr(nearest))) == number:
        return nearest
    return math.nextafter(nearest, math.inf if number > printed else -math.inf)


def canonical(packed: Any) -> Any:
    """One spelling for equal values, so that 40, 40.0 and Decimal("40.00") are the same call."""
    kind = type(packed)
    if kind is float:
        return int(packed) if packed.is_integer() else packed
    if kind is list:
        return packed if _ONE_SPELLING.issuperset(map(type, packed)) else [canonical(item) for item in packed]
    if kind is not dict:
        return packed
    if "$" not in packed:
        plain = _ONE_SPELLING.issuperset(map(type, packed.values()))
        return packed if plain else {key: canonical(item) for key, item in packed.items()}
    if packed["$"] == "decimal":
        number = Decimal(packed["v"])
        return canonical(float(number)) if Decimal(repr(float(number))) == number else str(number.normalize(EXACT))
    if packed["$"] in ("map", "set"):
        return sorted(canonical(packed["v"]), key=encode_sorted)
    return canonical(packed["v"])


def pack_result(value: Any, secrets: Sequence[str]) -> Any:
    """Whatever a tool returned, with its secrets masked. It never raises."""
    try:
        packed = Packer(other=lambda item: storable(str(item)), room=math.inf).pack(value, 0)
    except Exception:
        packed = storable(value) if isinstance(value, str) else f"<a {type(value).__name__} that cannot be stored>"
    return masked(shown(packed), secrets) if secrets and masked(packed, secrets) != packed else packed


unpack = _reader(lambda tag, content: _READERS[tag](content), exact=True)
"""The Python value that was packed."""

shown = _reader(_shown, exact=False)
"""Ordinary JSON, for a person or a model to read."""

for_rules = _reader(_for_rules, exact=False)
"""The types that CEL knows."""
