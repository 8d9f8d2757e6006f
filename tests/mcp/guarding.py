"""A real server behind a gate, in this process; and the real command line, in another."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from stayhand import Operator
from stayhand.mcp.declared import Guards
from stayhand.mcp.guarded import GuardedServer
from stayhand.mcp.upstream import open_upstream

STAYHAND = [sys.executable, "-m", "stayhand"]


class Guarded:
    run = "work"

    def __init__(self, gate, upstream):
        self.gate, self.upstream, self.maria = gate, upstream, Operator("maria", store=gate.ledger)

    def call(self, tool, /, **arguments):
        with self.gate.run(id=self.run):
            return self.gate.call(tool, arguments)

    def done(self, tool, /, **arguments):
        outcome = self.call(tool, **arguments)
        assert outcome.status == "done", outcome.message
        return outcome

    def approve(self, outcome):
        self.maria.approve(outcome.id)
        return self._worked(outcome)

    def undo(self, outcome):
        self.maria.undo(outcome.id)
        return self._worked(outcome)

    def _worked(self, outcome):
        self.gate.work()
        return self.maria.show(outcome.id)


@contextmanager
def guarded(command, kit=None, policy=None):
    with ExitStack() as stack:
        upstream = stack.enter_context(open_upstream(command))
        server = GuardedServer(command, Guards([kit] if kit else [], policy, command), upstream, worker=False)
        stack.enter_context(server.gate)
        server.declare(upstream.list_tools())
        yield Guarded(server.gate, upstream)


@contextmanager
def proxied(command, *options):
    """Gives a function that makes a call which must run at once, and gives its outcome."""
    with open_upstream([*STAYHAND, "mcp", "--store", os.environ["STAYHAND_STORE"], *options, "--", *command]) as proxy:
        proxy.list_tools()

        def done(tool, /, **arguments):
            result = proxy.call_tool(tool, arguments)
            assert not result.get("isError"), result
            return result.get("_meta", {}).get("stayhand/outcome")

        yield done


def stayhand(*arguments, cwd=None):
    return subprocess.run([*STAYHAND, *arguments], capture_output=True, text=True, cwd=cwd)


def as_json(*arguments, cwd=None):
    done = stayhand(*arguments[:1], "--json", *arguments[1:], cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def follow(advice):
    """Run the command that ends the advice, as a person would."""
    line = advice.strip().splitlines()[-1].replace("stayhand undo", f"{shlex.join(STAYHAND)} undo", 1)
    return subprocess.run(line, shell=True, capture_output=True, text=True)
