"""Within one process, news that cuts a wait short. It is only a hint: whoever waits also polls.

The topic is a ledger's name once a person has decided something in it, or an action's id once a worker is done with it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Listener(Protocol):
    def set(self) -> object: ...


_listeners: dict[str, list[Listener]] = {}
_changing = threading.Lock()


def announce(topic: str) -> None:
    for listener in _listeners.get(topic, ()):
        listener.set()


@contextmanager
def listening(topic: str, listener: Listener) -> Iterator[None]:
    with _changing:  # each list is replaced, never changed, so `announce` needs no lock
        _listeners[topic] = [*_listeners.get(topic, ()), listener]
    try:
        yield
    finally:
        with _changing:
            if others := [other for other in _listeners.get(topic, ()) if other is not listener]:
                _listeners[topic] = others
            else:
                _listeners.pop(topic, None)


def _after_fork() -> None:
    global _changing
    _changing = threading.Lock()
    _listeners.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
