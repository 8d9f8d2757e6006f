"""Telling apart the live objects and contexts that come with calls, which the record cannot hold.

An identity is text if it means the same in every process, and a number if only in this one.
"""

import itertools
import weakref
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

Identity = str | int

_handles: dict[int, int] = {}
_next_handle = itertools.count(1)


def of_object(value: Any) -> int:
    """One that is a value, as an id class is, has the same as its equals."""
    with suppress(TypeError):
        if (number := hash(value)) != object.__hash__(value):
            return number
    return _handle(value)


def of_live(value: Any) -> Identity:
    return repr(value) if isinstance(value, str | int | None) else _handle(value)


def of_contexts(contexts: Iterable[Any]) -> Identity:
    """A framework makes new ones for each call, so they stand for their conversation. Failing that, for no other."""
    return next(filter(None, map(conversation, contexts)), None) or next(_next_handle)


def conversation(context: Any) -> Identity | None:
    if named := getattr(context, "conversation_id", None):  # Pydantic AI, and the adapters' own
        return named if isinstance(named, int) else str(named)
    config, state = getattr(context, "config", context), getattr(context, "state", context)  # LangGraph
    if thread := _entry(_entry(config, "configurable"), "thread_id"):
        return str(thread)
    if isinstance(messages := _entry(state, "messages"), list) and messages:
        return getattr(messages[0], "id", None)
    usage = getattr(context, "usage", None)  # the OpenAI Agents SDK keeps one for each `Runner.run`
    return None if usage is None else _handle(usage)


def _entry(mapping: Any, key: str) -> Any:
    return mapping.get(key) if isinstance(mapping, Mapping) else None


def _handle(value: Any) -> int:
    """Unlike `id`, never given to a later object at the same address."""
    address = id(value)
    if address not in _handles:
        try:
            weakref.finalize(value, _handles.pop, address, None).atexit = False
        except TypeError:  # nothing would say when it had gone, so it passes for a new one each time
            return next(_next_handle)
    return _handles.setdefault(address, next(_next_handle))
