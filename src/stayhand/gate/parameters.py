"""A tool's parameters: validating a call's arguments, and getting them back from the record."""

import inspect
import re
import sys
import typing
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from inspect import Parameter
from types import GenericAlias, SimpleNamespace, UnionType
from typing import Annotated, Any

from msgspec import Struct, field

from stayhand.gate import identities
from stayhand.model.errors import BadInput
from stayhand.model.text import did_you_mean, shorten, storable
from stayhand.model.values import MAX_BYTES, Packer, unpack

_RECEIVERS = ("self", "cls")
_CONTEXT_NAMES = ("ctx", "context", "runtime")
# What a framework passes to a tool beside the model's arguments, by name so that no framework need be imported.
_CONTEXTS = {
    "pydantic_ai": ("RunContext",),
    "agents": ("RunContextWrapper", "ToolContext"),
    "langgraph": ("ToolRuntime", "Runtime", "InjectedState", "InjectedStore", "BaseStore"),
    "langchain_core": ("RunnableConfig", "InjectedToolCallId", "BaseCallbackManager", "BaseRunManager"),
    "stayhand": ("Handler",),
}
_PLAIN = (str, int, bool, type(None))

Validator = Callable[[Any], Any]


class Arguments(Struct):
    values: dict[str, Any]  # what the tool gets
    packed: dict[str, Any] = field(default_factory=dict)
    retyped: list[str] = field(default_factory=list)
    objects: list[str] = field(default_factory=list)  # cannot be rebuilt from `packed`
    secret: list[str] = field(default_factory=list)  # holds a pydantic secret
    handles: list[int] = field(default_factory=list)  # tell apart the objects that `packed` cannot
    carried: list[identities.Identity] = field(default_factory=list)  # those that are no part of what was asked
    conversation: str | None = None


class Parameters:
    def __init__(self, function: Callable[..., Any], live: Collection[str]) -> None:
        self._function, self.signature = function, inspect.signature(function)
        parameters = self.signature.parameters
        self._rest = next((n for n, p in parameters.items() if p.kind is Parameter.VAR_POSITIONAL), None)
        self._others = next((n for n, p in parameters.items() if p.kind is Parameter.VAR_KEYWORD), None)
        self.names = [name for name in parameters if name != self._others]
        self._by_position = [n for n, p in parameters.items() if p.kind <= Parameter.POSITIONAL_OR_KEYWORD]
        self._needs_positions = self._rest or any(p.kind is Parameter.POSITIONAL_ONLY for p in parameters.values())
        self._receiver = self.names[0] if self.names and self.names[0] in _RECEIVERS else None
        self._live = {*live, *([self._receiver] if self._receiver else [])}

    @cached_property
    def contexts(self) -> set[str]:
        """Those that a framework fills in. They are live, and no part of a call's identity."""
        return {name for name, given in self.signature.parameters.items() if _is_context(self._hint(given, True))}

    @property
    def live(self) -> set[str]:
        """Those that are never the model's to give."""
        return self._live | self.contexts

    def accepts(self, name: str) -> bool:
        return name in self.names or self._others is not None

    def by_name(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        given = dict(zip(self._by_position, args, strict=False))
        if len(args) > len(given):
            if self._rest is None:
                raise BadInput(f"it takes {len(given)} positional arguments, not {len(args)}")
            given[self._rest] = args[len(given) :]
        if given and not given.keys().isdisjoint(kwargs):
            raise BadInput(f"`{next(name for name in kwargs if name in given)}` was given twice")
        return {**given, **kwargs}

    def check_receiver(self, args: tuple[Any, ...]) -> None:
        """`obj.method.dry_run(...)` is not given `obj`, and would take its first argument for it."""
        owner = self._function.__qualname__.rpartition(".")[0] if self._receiver == "self" else ""
        if owner and not (args and any(kind.__qualname__ == owner for kind in type(args[0]).__mro__)):
            raise BadInput(
                f"a method's dry run needs its object first: obj.{self._function.__name__}.dry_run(obj, ...)"
            )

    def validate(self, given: Mapping[str, Any]) -> Arguments:
        """Raises `BadInput`, with a message that quotes no value: one may be secret."""
        if self._others is None:
            for name in given:
                if name not in self.names:
                    raise BadInput(f"there is no argument `{name!s:.60}`; {did_you_mean(str(name), self.names)}")
        validators, defaults = self._validators
        sizer, values = Packer(other=lambda _: None, finite=True), {}
        for name in dict.fromkeys([*self.names, *given]):
            if name not in given or (name in defaults and given[name] is defaults[name]):
                if name not in defaults:
                    raise BadInput(f"the argument `{name}` is missing")
                values[name] = defaults[name]
                continue
            value, validator = given[name], validators.get(name if name in self.names else self._others)
            if validator is not None:
                if type(value) not in _PLAIN:
                    _named(name, sizer.pack, value, 0)  # refuse what is too deep or large before working on it
                value = _named(name, validator, value)
                if type(value).__name__ == "ValidatorIterator":  # for an Iterable: the preview would use it up
                    value = _named(name, list, value)
            values[name] = value
        return self.pack(values)

    def pack(self, values: dict[str, Any]) -> Arguments:
        arguments, defaults = Arguments(values), self._validators[1]
        objects: list[Any] = []
        contexts: dict[str, Any] = {}
        packer = Packer(other=lambda value: _stand_in(value, objects), finite=True, room=MAX_BYTES)
        for name, value in values.items():
            if name in self._live:
                arguments.objects.append(name)
                if name == self._receiver:
                    arguments.handles.append(identities.handle(value))
                elif value is not None:
                    arguments.carried.append(identities.of_live(value))
                continue
            packer.converted, is_default = False, name in defaults and value is defaults[name]
            if name in self.contexts or (type(value) not in _PLAIN and _is_context(type(value))):
                contexts |= {} if is_default else {name: value}
                continue
            packer.finite = not is_default
            packed = _named(name, packer.pack, value, 0)
            if objects and (is_default or name in _CONTEXT_NAMES):
                contexts |= {} if is_default else {name: value}
            else:
                arguments.packed[_named(name, packer.pack, str(name), 0)] = packed
                if packer.converted:
                    self._note_types(arguments, name, objects)
            objects.clear()
        if contexts:
            arguments.objects += contexts
            conversation = identities.of_contexts(contexts.values())
            arguments.carried += [conversation] if conversation else map(identities.handle, contexts.values())
            arguments.conversation = conversation if isinstance(conversation, str) else None
        return arguments

    def rebuild(self, packed: Mapping[str, Any], retyped: Collection[str]) -> dict[str, Any]:
        validators, defaults = self._validators
        values = dict(defaults)
        for name, item in packed.items():
            validator = validators.get(name if name in self.names else self._others) if name in retyped else None
            values[name] = _named(name, validator, unpack(item)) if validator else unpack(item)
        return values

    def call(self, values: Mapping[str, Any]) -> Any:
        if not self._needs_positions:
            return self._function(**values)
        named = dict(values)
        by_position = [named.pop(name) for name in self._by_position]
        return self._function(*by_position, *named.pop(self._rest or "", ()), **named)

    def _note_types(self, arguments: Arguments, name: str, objects: list[Any]) -> None:
        """Store an argument only if the very same value comes back, and otherwise keep the object."""
        others = [item for item in objects if not hasattr(type(item), "get_secret_value")]
        if len(others) < len(objects):
            arguments.secret.append(name)
        arguments.handles += map(identities.of_argument, others)
        try:
            rebuilt = self.rebuild({name: arguments.packed[name]}, [name])[name]
            same = not others and type(rebuilt) is type(arguments.values[name]) and rebuilt == arguments.values[name]
        except Exception:
            same = False
        (arguments.retyped if same else arguments.objects).append(name)

    @cached_property
    def _validators(self) -> tuple[dict[str | None, Validator], dict[str, Any]]:
        """Built at the first call, by when forward references can be resolved."""
        from pydantic import TypeAdapter
        from pydantic.fields import FieldInfo

        validators: dict[str | None, Validator] = {}
        defaults: dict[str, Any] = {self._rest: ()} if self._rest else {}
        for name, parameter in self.signature.parameters.items():
            hint, default = self._hint(parameter), parameter.default
            if isinstance(default, FieldInfo):
                hint = Annotated[hint, *default.metadata, None]
                default = Parameter.empty if default.is_required() else default.get_default(call_default_factory=True)
            if default is not Parameter.empty:
                defaults[name] = default
            if hint is not Any and name not in self.live:
                try:
                    hint = GenericAlias(tuple, (hint, ...)) if name == self._rest else hint
                    validators[name] = TypeAdapter(hint).validate_python
                except Exception:
                    continue  # pydantic knows nothing of its type, so it is passed through as it is
        return validators, defaults

    def hint(self, name: str) -> Any:
        return self._hint(self.signature.parameters[name])

    def _hint(self, parameter: Parameter, or_text: bool = False) -> Any:
        if parameter.annotation is Parameter.empty:
            return Any
        function = inspect.unwrap(getattr(self._function, "func", self._function))
        namespace = getattr(function, "__globals__", None) or vars(sys.modules[type(function).__module__])
        holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        try:
            return typing.get_type_hints(holder, namespace, include_extras=True)["hint"]
        except (NameError, AttributeError):
            return parameter.annotation if or_text else Any  # imported only for type checkers


def _is_context(hint: Any) -> bool:
    if isinstance(hint, str):
        head = re.match(r"['\"]?(?:\w+\.)*(\w+)", hint)
        return head is not None and any(head[1] in _CONTEXTS[package] for package in _CONTEXTS if package != "stayhand")
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return _is_context(parts[0]) or any(_is_context(p if isinstance(p, type) else type(p)) for p in parts[1:])
    if origin in (typing.Union, UnionType):
        return any(map(_is_context, parts))
    kinds = getattr(origin or hint, "__mro__", ())
    return any(kind.__name__ in _CONTEXTS.get(kind.__module__.partition(".")[0], ()) for kind in kinds)


def _named(name: str, work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    except BadInput as error:
        raise BadInput(f"`{storable(name):.60}`: {error}") from None
    except Exception as error:
        problems = error.errors()[:5] if type(error).__name__ == "ValidationError" else []  # type: ignore[attr-defined]
        found = [f"`{'.'.join(map(str, [name, *problem['loc']])):.100}`: {problem['msg']}" for problem in problems]
        raise BadInput(storable("; ".join(found)) or f"`{name}` is not valid ({type(error).__name__})") from None


def _stand_in(value: Any, objects: list[Any]) -> Any:
    """What the record keeps of an object: enough to show it, and to tell it from another if it can."""
    if type(value).__name__ == "ValidatorIterator":
        raise BadInput("an Iterable inside it could be read only once; annotate that as a list")
    objects.append(value)
    if hasattr(type(value), "get_secret_value"):
        return value.get_secret_value()  # its whole argument is then masked
    text = repr(value)
    return f"<{type(value).__name__}>" if " at 0x" in text else shorten(storable(text), 10_000)
