"""A tool for each way that a call can go. What really happened is written to a file, so a server can share it."""

import asyncio
import inspect
import time
from functools import cache
from pathlib import Path

from benchmarks.contestant import expect, stopwatch
from stayhand import Effect, Gate, Operator
from stayhand.ledger import actions

AT_ONCE = "0.001s"
_RULES = {
    "pay": {},
    "change": {"kind": "undoable"},
    "forbid": {"route": "refuse"},
    "capped": {"limits": [{"calls": 1, "per": "tenant"}]},
    "hold": {"route": "hold", "hold": "3h"},
    "ask": {"route": "approve"},
    "preview": {"route": "preview_first"},
    "shadow": {"rollout": "shadow"},
    "holdout": {"rollout": {"stage": 0}},
}
TOOLS = ["look", *_RULES]


def policy(**more):
    rules = {name: {"kind": "final", "route": "run"} | rule for name, rule in _RULES.items()}
    rules["look"] = {"kind": "read"}
    return {
        "default": "run",
        "budget": {"per_run": 10**9},
        "approvals": dict.fromkeys(["per_person_per_day", "per_group_per_day", "unanswered_per_run"], 10**9),
        "tools": rules | {name: rules.get(name, {}) | rule for name, rule in more.items()},
    }


def happen(verb, key):
    with open("world.txt", "a") as world:
        world.write(f"{verb} {key}\n")
    return key


def happened(key):
    return [line.split()[0] for line in Path("world.txt").read_text().splitlines() if line.endswith(key)]


@cache
def _loop():
    return asyncio.new_event_loop()


def finish(awaitable):
    return _loop().run_until_complete(awaitable)


def timed(function, *arguments, **options):
    """Like `stopwatch`, for a coroutine function too. Entering the event loop is not counted."""

    async def inside():
        start = time.perf_counter()
        result = await function(*arguments, **options)
        return time.perf_counter() - start, result

    return finish(inside()) if inspect.iscoroutinefunction(function) else stopwatch(function, *arguments, **options)


def lose_the_answer(result):
    raise ConnectionError


def describe(key):
    return Effect(summary="Change an order", targets=[key], contact="ann@example.com", phrase="go on")


class Shop:
    """Its gate has no worker, so an action stays as the feature under test left it."""

    def __init__(self, store, *, asynchronous=False, rules=None, name="shop", **options):
        Path("world.txt").touch()
        self.gate = Gate(name, policy=policy(**rules or {}), store=store, worker=False, **options)
        self.person, self._asynchronous = Operator("maria", store=self.gate.ledger), asynchronous
        for tool in TOOLS:
            self.declare(tool, **{"change": {"undo": self.hook("undid")}}.get(tool, {}))

    def declare(self, name, kind=None, then=str, **options):
        def tool(key: str, note: str) -> str:
            """Do something to an order."""
            return then(happen("did", key))

        async def tool_async(key: str, note: str) -> str:
            """Do something to an order."""
            return tool(key, note)

        options |= {} if name == "look" else {"preview": describe}
        self.gate.tool(kind, name=name, **options)(tool_async if self._asynchronous else tool)

    def hook(self, verb):
        return lambda action: happen(verb, action.arguments["key"])

    def method(self, owner, name):
        return getattr(owner, f"{name}_async" if self._asynchronous else name)

    def newest(self, tool):
        """From the ledger, since each door words its answer in its own way."""
        return self.gate.ledger.read(lambda session: actions.find(session, equal={"tool": tool}, limit=1))[0]

    def check(self, tool, key, fate, did=()):
        """`fate` is the status or the code of the newest call, which must be the one about `key`."""
        action = self.newest(tool)
        fates = (action.status, action.decision.code)
        expect((action.call.arguments["key"], fate if fate in fates else fates, happened(key)), (key, fate, [*did]))
        return action
