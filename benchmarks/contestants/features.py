"""What an agent can do, through any door. Each feature times its last step only, and then checks the world."""

import time
from functools import cache, partial

from benchmarks.contestant import Contestant, expect
from benchmarks.contestants.doors import DOORS
from benchmarks.contestants.shop import AT_ONCE, Shop, happened, lose_the_answer, timed
from stayhand import Gate

STEPS = 10


class Visit:
    """One use of a feature, about an order of its own."""

    def __init__(self, shop, door, key, text):
        self.shop, self.gate, self.key, self._door = shop, shop.gate, key, door
        self.arguments = {"key": key, "note": text}

    def call(self, tool, arguments=None, *, pause=False):
        seconds, self.told = timed(self._door(pause), tool, arguments or self.arguments, self._approve)
        return seconds

    def python(self, owner, method, *arguments, **options):
        seconds, self.told = timed(self.shop.method(owner, method), *arguments, **options)
        return seconds

    def check(self, tool, fate, *did):
        return self.shop.check(tool, self.key, fate, did)

    def _approve(self):
        self.shop.person.approve(self.shop.newest("ask").id)
        self.gate.work()


def ends(tool, fate, *did):
    def feature(visit):
        seconds = visit.call(tool)
        visit.check(tool, fate, *did)
        return seconds

    return feature


def follows(tool, own_tool, fate, *did):
    """One of the tools that a model has for its own actions."""

    def feature(visit):
        visit.call(tool)
        seconds = visit.call(own_tool, {"action_id": (earlier := visit.shop.newest(tool).id)})
        action = visit.check(tool, fate, *did)
        expect(action.id in visit.told or (earlier == action.id and visit.key in visit.told), True)
        return seconds

    return feature


def read(visit):
    seconds = visit.call("look")
    expect((happened(visit.key), visit.key in visit.told), (["did"], True))
    return seconds


def repeat(visit):
    visit.call("pay")
    first, seconds = visit.shop.newest("pay").id, visit.call("pay")
    expect(visit.check("pay", "done", "did").id, first)
    return seconds


def stopped(visit):
    visit.shop.person.stop()
    seconds = ends("pay", "stopped")(visit)
    visit.shop.person.resume()
    return seconds


def paused(visit):
    seconds = visit.call("ask", pause=True)
    visit.check("ask", "done", "did")
    expect(visit.key in visit.told, True)
    return seconds


def dry_run(visit):
    seconds = visit.python(visit.gate, "call", "pay", visit.arguments, dry_run=True)
    expect((visit.told.status, happened(visit.key)), ("previewed", []))
    return seconds


def confirmed(visit):
    visit.call("close")
    seconds = visit.python(visit.gate, "confirm", visit.check("close", "awaiting_confirmation").id, phrase="go on")
    visit.check("close", "done", "did")
    return seconds


def planned(visit):
    """With the note shared among the steps."""
    note = visit.arguments["note"]
    with visit.gate.plan() as plan:
        steps = [{"key": f"{n}-{visit.key}", "note": note[n::STEPS]} for n in range(STEPS)]
        seconds = sum(visit.call("pay", step) for step in steps) + visit.python(plan, "submit")
    expect((visit.told.status, happened(visit.key)), ("done", ["did"] * STEPS))
    return seconds


def by_hand(visit):
    seconds = visit.python(visit.gate, "record_manual", "pay", visit.arguments)
    sql = "SELECT targets FROM {manual} WHERE id = ?"
    expect(visit.gate.ledger.read(lambda session: session.query(sql, [visit.told])), [(f'["{visit.key}"]',)])
    return seconds


def later(tool, before, job, fate, *did):
    """What a worker does, once it is due."""

    def feature(visit):
        visit.call(tool)
        time.sleep(0.002)
        visit.check(tool, before, *did[: before != "held"])
        seconds, _ = timed(job, visit.gate)
        visit.check(tool, fate, *did)
        return seconds

    return feature


THROUGH_ANY_DOOR = {
    "a read": read,
    "allowed": ends("pay", "done", "did"),
    "a repeat": repeat,
    "refused": ends("forbid", "refused"),
    "over a limit": ends("capped", "limit"),
    "stopped": stopped,
    "held": ends("hold", "held"),
    "asks": ends("ask", "awaiting_approval"),
    "asks, is approved and wakes": paused,
    "in shadow": ends("shadow", "shadowed"),
    "held out": ends("holdout", "holdout"),
    "`action_status`": follows("hold", "action_status", "held"),
    "`cancel_action`": follows("hold", "cancel_action", "cancelled"),
    "`undo_action`": follows("change", "undo_action", "undone", "did", "undid"),
    "`commit_action`": follows("preview", "commit_action", "done", "did"),
    "`repeat_action`": follows("pay", "repeat_action", "awaiting_approval", "did"),
}
IN_PYTHON = {
    "a dry run": dry_run,
    "confirmed by a phrase": confirmed,
    f"a plan of {STEPS} steps": planned,
    "`record_manual`": by_hand,
    "with a reviewer": ends("reviewed", "review"),
    "with a secret": ends("secret", "done", "did"),
    "with a timeout": ends("timeout", "done", "did"),
    "left unknown": ends("lost", "unknown", "did"),
    "a `check` settles it": later("checked", "unknown", Gate.work, "done", "did"),
    "a hold is released": later("brief", "held", Gate.work, "done", "did"),
    "a purge": later("delete", "done", lambda gate: gate.purge(execute=True), "purged", "did", "purged"),
}
_RULES = {
    "close": {"route": "confirm"},
    "reviewed": {"tiers": [{"route": "run", "review": "wary"}]},
    "brief": {"route": "hold", "hold": AT_ONCE},
    "delete": {"undo_for": AT_ONCE},
}


def offered(door):
    return THROUGH_ANY_DOOR | (IN_PYTHON if door.startswith("Python") else {})


def _declare_the_rest(shop):
    for name in ("close", "reviewed", "brief"):
        shop.declare(name, "final")
    shop.declare("secret", "final", secret=["note"])
    shop.declare("timeout", "final", timeout=60)
    shop.declare("lost", "final", lose_the_answer)
    shop.declare("checked", "final", lose_the_answer, check=lambda action: True)
    shop.declare("delete", "undoable", undo=shop.hook("undid"), purge=shop.hook("purged"))


def through(store, door, spare_tools=0):
    make, options = DOORS[door]
    more = {"rules": _RULES, "reviewers": {"wary": lambda action: "approve"}} if door.startswith("Python") else {}
    shop = Shop(store, asynchronous=options.get("asynchronous", False), **more)
    if more:
        _declare_the_rest(shop)
    for number in range(spare_tools):
        shop.declare(f"spare{number}", "final")
    opened = cache(lambda pause: make(shop.gate, pause, **options))

    def use(feature, key, text):
        with shop.gate.run(account="a"):
            return feature(Visit(shop, opened, key, text))

    use(ends("capped", "done", "did"), "the-only-one", "")
    return Contestant(features={name: partial(use, feature) for name, feature in offered(door).items()})
