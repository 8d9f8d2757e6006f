"""Telling apart the live objects and contexts that come with calls, which the record cannot hold.

An identity is text if it means the same in every process, and a number if only in this one.
"""

import itertools
import weakref
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

Identity = str | int

_handles: dict[int, int] = {}
_next_handle = itertools.count(1)
_kept: deque[tuple[object, int]] = deque(maxlen=64)


def handle(value: Any) -> int:
    """Unlike `id`, never given to a later object at the same address."""
    address = id(value)
    if address not in _handles:
        try:
            weakref.finalize(value, _handles.pop, address, None).atexit = False
        except TypeError:
            return _kept_handle(value)
    return _handles.setdefault(address, next(_next_handle))


def of_argument(value: Any) -> int:
    """One that is a value, as an id class is, has the same as its equals."""
    with suppress(Exception):
        if (number := hash(value)) != object.__hash__(value):
            return hash((type(value), number))
    return handle(value)


def of_live(value: Any) -> Identity:
    if isinstance(value, str):
        return str.__repr__(value)  # a subclass may mask itself
    return hex(value) if isinstance(value, int) else handle(value)


def of_contexts(contexts: Iterable[Any]) -> Identity | None:
    """A framework makes new ones for each call, so what they have in common is their conversation."""
    return next(filter(None, map(conversation, contexts)), None)


def conversation(context: Any) -> Identity | None:
    with suppress(Exception):  # an application's own context may raise anything
        if named := getattr(context, "conversation_id", None):  # Pydantic AI, and the adapters' own
            return named if isinstance(named, Identity) else None
        config, state = getattr(context, "config", context), getattr(context, "state", context)  # LangGraph
        if thread := _entry(_entry(config, "configurable"), "thread_id"):
            return str(thread)
        if messages := _entry(state, "messages"):  # the earlier ones may be a prompt that all conversations share
            return next((message.id for message in reversed(messages) if message.type == "human"), None)
        if type(context).__module__.startswith("agents."):
            return handle(context.usage)  # the OpenAI Agents SDK keeps one for each `Runner.run`
    return None


def _entry(mapping: Any, key: str) -> Any:
    return mapping.get(key) if isinstance(mapping, Mapping) else None


def _kept_handle(value: Any) -> int:
    """Nothing says when such an object has gone, so the latest few are kept alive. An older one passes for new."""
    number = next((number for kept, number in _kept.copy() if kept is value), None)
    if number is None:
        _kept.append((value, number := next(_next_handle)))
    return number
