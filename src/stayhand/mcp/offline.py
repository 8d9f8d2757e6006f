"""Carrying out a person's undos once the proxy, or whatever wrote the files, has exited.

No command is ever taken from the ledger to run.
"""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import msgspec

from stayhand.gate.drivers import drive
from stayhand.gate.gate import Gate
from stayhand.gate.reversing import carry_out_undo
from stayhand.kits.files.changes import FileChanges, roots_to_undo_alone, shelf
from stayhand.ledger import actions, registry
from stayhand.ledger.store import Ledger
from stayhand.mcp import naming
from stayhand.mcp.credentials import HIDDEN, shown_command
from stayhand.mcp.declared import Guards
from stayhand.mcp.declared_origin import ORIGIN, Origin
from stayhand.mcp.kits import kit_named
from stayhand.mcp.upstream import Upstream, is_url, open_upstream
from stayhand.mcp.wire import Json
from stayhand.model.action import Action
from stayhand.model.errors import BadInput, NotDone
from stayhand.model.values import unpack


class _Undoer(Gate):
    """It only undoes. It is never started, so nothing that waits is released and no worker is announced."""

    def undo_now(self, action: Action, options: Json) -> None:
        hooks: Json = {name: options[name] for name in ("undo", "fails_cleanly") if name in options}
        self.withdraw(action.call.tool)  # an earlier action's hooks may be those of another policy
        self.tool(name=action.call.tool, **hooks)(_no_server.call_by_name)
        drive(carry_out_undo(self._core, action))

    @contextmanager
    def renewing_leases(self) -> Iterator[None]:
        self._core.keeper.start()
        try:
            yield
        finally:
            self._core.keeper.stop()


class _NoServer:
    def call_by_name(self, /, **arguments: Any) -> Json:
        raise NotDone("the server is not running")

    def call_tool(self, name: str, arguments: Mapping[str, Any]) -> Json:
        return self.call_by_name()

    def list_tools(self) -> list[Json]:
        return []


_no_server = _NoServer()


def carry_out_undos(store: str | None, action_ids: Sequence[str], command: Sequence[str]) -> Origin | None:
    """Of one gate, in order, up to the first that needs more than is here. Gives its origin, if it needs a server."""
    with ExitStack() as stack:
        ledger = stack.enter_context(closing(Ledger(store)))
        found = ledger.read(lambda session: actions.get_many(session, action_ids))
        gate, server = stack.enter_context(_Undoer(found[action_ids[0]].call.gate, store=store, worker=False)), None
        stack.enter_context(gate.renewing_leases())
        guards: dict[str | None, Guards] = {}
        started_for = ""
        for action in (found[name] for name in action_ids if found[name].status == "undoing"):
            restore = unpack(action.restore)
            if (roots := roots_to_undo_alone(restore)) and shelf(gate).is_dir():
                gate.undo_now(action, {"undo": FileChanges(gate, roots).undo})
                continue
            if not isinstance(restore, dict) or ORIGIN not in restore:
                break
            origin = msgspec.convert(restore[ORIGIN], Origin)
            if origin.needs_server:
                if not command:
                    return origin
                _must_be_the_same(origin, command, action.call.gate)
                if server is None or started_for != origin.digest:
                    extra = naming.settings(command).keys() - origin.settings  # this shell's, not the client's
                    server, started_for = stack.enter_context(open_upstream(command, withheld=extra)), origin.digest
            if (key := action.decision.policy_hash) not in guards:
                guards[key] = Guards(origin.kits, _policy_of(ledger, action), command)
            upstream: Upstream = server or _no_server
            gate.undo_now(action, guards[key].options(gate, upstream, {"name": action.call.tool}))
    return None


def advice(origin: Origin, undo_command: str) -> str:
    """The last line is for a person to read and then run."""
    settings = "".join(f"{shlex.quote(f'{name}={value}')} " for name, value in origin.variables.items())
    fill_in = f", and the real value in place of {HIDDEN}" if HIDDEN in origin.command else ""
    return (
        "The undo needs the MCP server, and the proxy has exited. It is carried out when your MCP client next uses "
        f"the server. Or run this, with any environment that the client gives the server{fill_in}:\n"
        f"cd {shlex.quote(origin.folder)} && {settings and 'env '}{settings}{undo_command} -- {origin.command}"
    )


def _policy_of(ledger: Ledger, action: Action) -> Json | None:
    """The one that the action was decided under, whose `undo` was written for its preview."""
    content = ledger.read(lambda session: registry.policy_content(session, action.decision.policy_hash or ""))
    return msgspec.json.decode(content) if content else None


def _must_be_the_same(origin: Origin, command: Sequence[str], gate: str) -> None:
    """On another server's data, an undo would do harm and report success."""
    if shown_command(command) != origin.command:
        raise BadInput(f"the action was made on another server; after --, give: {origin.command}")
    through_proxy = f"start `stayhand mcp` for the same server with --name {gate}, and it carries out the undo"
    if is_url(command):
        if origin.settings:
            raise BadInput(f"the server needs its --header, so {through_proxy}")
        return
    for name in (name for kit in origin.kits for name in kit_named(kit).variables):
        if os.environ.get(name) != origin.variables.get(name):
            raise BadInput(f"the action was made with {name} set to {origin.variables.get(name, 'nothing')}")
    here = {name: os.environ[name] for name in origin.settings if name in os.environ}
    if naming.digest(command, here) != origin.digest:
        unset = [name for name in origin.settings if name not in here]
        how = (
            f"not set here: {', '.join(unset)}" if unset else f"the command or one of these differs: {', '.join(here)}"
        )
        raise BadInput(f"the server had another environment ({how}); give it the same, or {through_proxy}")
    with suppress(FileNotFoundError):
        if not os.path.samefile(origin.folder, "."):
            raise BadInput(f"the server ran in {origin.folder}; run this there")
