"""A small guarded shop, and the waiting that tests of delayed and concurrent work share."""

import logging
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

from stayhand import Effect, Money, current
from tests.waiting import PATIENCE, eventually


def policy(route="run", *, top=None, tool=None, **tier):
    """One tier for `refund`. `top` and `tool` add to the document and to the tool's rule."""
    rule = {"tiers": [{"name": "only", "route": route, **tier}], **(tool or {})}
    return {"currency": "GBP", "budget": {"per_run": 100_000}, "tools": {"refund": rule}, **(top or {})}


class Shop:
    """`refund` is final and `set_plan` undoable. `before`, `after` and `before_undo` run inside the tools."""

    def __init__(self, gate, kind="final", **options):
        self.gate, self.paid, self.keys, self.plans, self.undone = gate, [], [], {}, []
        self.effect = {}  # what the system of record now says, over the usual preview
        self.before = self.after = self.before_undo = lambda: None

        def describe_refund(order, amount):
            usual = {"summary": f"Refund {order}", "targets": [order], "amount": Money(amount, "GBP")}
            return Effect(**usual | self.effect)

        def charge_back(action):
            self.before_undo()
            self.undone.append(action.arguments["order"])

        @gate.tool(kind, preview=describe_refund, undo=None if kind == "final" else charge_back, **options)
        def refund(order: str, amount: int = 10):
            self.keys.append(current().key)
            self.before()
            self.paid.append((order, amount))
            self.after()
            return f"refunded {amount}"

        def describe_plan(customer):
            return Effect(targets=[customer], restore={"plan": self.plans.get(customer, "free")})

        def restore_plan(action):
            self.before_undo()
            self.plans[action.arguments["customer"]] = action.effect.restore["plan"]
            self.undone.append(action.arguments["customer"])

        @gate.tool("undoable", preview=describe_plan, undo=restore_plan)
        def set_plan(customer: str, plan: str):
            self.before()
            self.plans[customer] = plan

        self.refund, self.set_plan = refund, set_plan

    def status(self, outcome):
        return self.gate.outcome(outcome.id).status

    def worked(self, outcome):
        """Its outcome once all that is due has been done."""
        self.gate.work()
        return self.gate.outcome(outcome.id)

    def use(self, tool, outcome):
        return self.gate.call(tool, {"action_id": outcome.id})


class Turnstile:
    """Calling it blocks until the test opens it."""

    def __init__(self):
        self.arrivals, self._open = [], threading.Event()

    def __call__(self, *_):
        self.arrivals.append(threading.current_thread())
        assert self._open.wait(PATIENCE)

    def reached(self, times=1):
        eventually(lambda: len(self.arrivals) >= times)

    def open(self):
        self._open.set()


def raising(error):
    def fail(*_):
        raise error

    return fail


def in_thread(function, *args):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *args)
    pool.shutdown(wait=False)
    return future


def together(*functions):
    """Start them at one moment. Gives each one's value or exception."""
    start = threading.Barrier(len(functions))
    futures = [in_thread(lambda f: (start.wait(), f())[1], function) for function in functions]
    return [future.exception(PATIENCE) or future.result() for future in futures]


def pages(caplog, words):
    loud = [r.getMessage() for r in caplog.records if r.name == "stayhand" and r.levelno >= logging.WARNING]
    return [message for message in loud if words in message]


def write_script(folder, source):
    path = folder / "app.py"
    path.write_text(textwrap.dedent(source))
    return str(path)


def run_script(folder, source, **options):
    command = [sys.executable, write_script(folder, source)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, cwd=folder, **options)
