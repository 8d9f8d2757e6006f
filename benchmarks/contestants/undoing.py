"""A change through a kit or the hook, and its undo. Each must leave the real file, row or graph as it should be.

A kit gives `change(name, key, text)`, which prepares one, and gives a function that makes it and one that looks.
"""

import json
import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.contestant import Contestant, expect, stopwatch
from benchmarks.contestants.processes import command, hook_event
from benchmarks.contestants.shop import finish, timed
from stayhand import Gate, Operator
from tests.mcp import servers

STEPS = ("change", "undo")
_LENIENT = {"budget": {"per_run": 10**9}}
_SERVERS = {"MCP files": "npm", "MCP memory": "npm", "MCP git": "git", "MCP sqlite": "sqlite"}


def _in_python(store):
    """A gate, and its way to undo."""
    gate = Gate("kit", policy=_LENIENT, store=store, worker=False)
    gate.run().__enter__()
    return gate, lambda action_id: stopwatch(gate.call, "undo_action", {"action_id": action_id})[0]


def _through_a_proxy(kit, server):
    """A function that calls a tool, and its way to undo."""
    from benchmarks.contestants.proxies import connect, proxy_command

    Path("policy.yaml").write_text(json.dumps(_LENIENT))
    client = finish(connect(proxy_command("--policy", "policy.yaml", "--kit", kit, "--name", "kit", "--", *server)))

    def call(tool, **arguments):
        return timed(client.call_tool, tool, arguments)

    return call, lambda action_id: call("undo_action", action_id=action_id)[0]


def _a_file(key, text):
    """With a first line that a change can find."""
    path = Path("site", key).absolute()
    path.write_text(f"{key}\n{text}")
    return path, lambda: path.exists() and path.read_text()


def files(store):
    from stayhand.kits.files import Files

    gate, undo = _in_python(store)
    kit = Files(gate, roots=["site"])

    def change(name, key, text):
        arguments = {"write": [text[::-1]], "edit": [key, "new"], "move": [f"{key}.moved"], "delete": []}[name]
        return partial(stopwatch, getattr(kit, f"{name}_file"), key, *arguments), _a_file(key, text)[1]

    return change, undo


def rows(store):
    import sqlalchemy as sql

    from stayhand.kits.rows import Rows

    columns = [sql.Column("id", sql.Text, primary_key=True), sql.Column("note", sql.Text)]
    notes = sql.Table("notes", sql.MetaData(), *columns, sql.Column("deleted_at", sql.DateTime))
    engine, (gate, undo) = sql.create_engine("sqlite:///shop.db"), _in_python(store)
    notes.create(engine)
    kit = Rows(gate, engine, notes)

    def change(name, key, text):
        _sql("INSERT INTO notes (id, note) VALUES (?, ?)", key, text)
        values = {"values": {"note": text[::-1]}} if name == "update" else {}
        look = partial(_sql, "SELECT * FROM notes WHERE id = ?", key)
        return partial(stopwatch, getattr(kit, name), {"id": key}, **values), look

    return change, undo


def mcp_files(store):
    call, undo = _through_a_proxy("files", servers.filesystem(Path("site").absolute()))

    def change(name, key, text):
        path, look = _a_file(key, text)
        arguments = {
            "write": {"path": str(path), "content": text[::-1]},
            "edit": {"path": str(path), "edits": [{"oldText": key, "newText": "new"}]},
            "move": {"source": str(path), "destination": f"{path}.moved"},
        }
        return partial(call, f"{name}_file", **arguments[name]), look

    return change, undo


def mcp_memory(store):
    graph = Path("graph.jsonl").absolute()
    call, undo = _through_a_proxy("memory", servers.memory(graph))

    def change(name, key, text):
        entity = {"name": key, "entityType": "note", "observations": [text]}
        graph.write_text(json.dumps({"type": "entity", **entity}) if name == "delete" else "")
        arguments = {"entityNames": [key]} if name == "delete" else {"entities": [entity]}
        return partial(call, f"{name}_entities", **arguments), lambda: key in graph.read_text()

    return change, undo


def mcp_git(store):
    def git(*words):
        return subprocess.run(["git", "-C", "site", *words], capture_output=True, check=True).stdout

    git("init")
    for name, value in {"user.name": "Ann", "user.email": "ann@example.com", "commit.gpgsign": "false"}.items():
        git("config", name, value)
    git("commit", "--allow-empty", "--message", "Begin")
    place = str(Path("site").absolute())
    call, undo = _through_a_proxy("git", servers.git(place))

    def change(name, key, text):
        git("reset", "--hard")
        git("clean", "--force")
        _a_file(key, text)
        if name == "commit":
            git("add", key)
        arguments = {"files": [key]} if name == "add" else {"message": key}
        return partial(call, f"git_{name}", repo_path=place, **arguments), partial(git, "status", "--porcelain")

    return change, undo


def mcp_sqlite(store):
    _sql("CREATE TABLE notes (note)")
    call, undo = _through_a_proxy("sqlite", servers.sqlite(Path("shop.db").absolute()))

    def change(name, key, text):
        look = partial(_sql, "SELECT 1 FROM sqlite_master WHERE name = ?", f"t{key}")
        return partial(call, "create_table", query=f"CREATE TABLE t{key} (note DEFAULT '{text}')"), look

    return change, undo


def hook(store):
    """Both of the hook's processes, and then `stayhand undo`."""

    def change(name, key, text):
        path, look = _a_file(key, text)
        event, given = partial(hook_event, path.parent, key, tool="Write"), {"file_path": str(path), "content": "new"}

        def make():
            before, _ = event(name="PreToolUse", tool_input=given)
            path.write_text("new")
            return before + event(name="PostToolUse", tool_input=given, tool_response={})[0], None

        return make, look

    return change, lambda action_id: command("undo", action_id)[0]


KITS = {
    "files": (files, ["write", "edit", "move", "delete"]),
    "rows": (rows, ["update", "delete"]),
    "MCP files": (mcp_files, ["write", "edit", "move"]),
    "MCP memory": (mcp_memory, ["create", "delete"]),
    "MCP git": (mcp_git, ["add", "commit"]),
    "MCP sqlite": (mcp_sqlite, ["create a table"]),
    "the hook": (hook, ["write"]),
}


def is_installed(kit):
    return kit not in _SERVERS or (servers.TOOLS / f"{_SERVERS[kit]}.installed").exists()


def _sql(statement, *parameters):
    with closing(sqlite3.connect("shop.db")) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def through(store, kit):
    Path("site").mkdir()
    (change, undo), person, undos = KITS[kit][0](store), Operator("maria", store=store), {}

    def use(name, step, key, text):
        if step == "undo" and (name, len(text)) in undos:  # timed already, along with a change
            return undos.pop((name, len(text)))
        make, look = change(name, key, text)
        before, (changing, _) = look(), make()
        (card,) = person.actions(limit=1)
        expect((card.status, look() != before), ("done", True))
        undos[name, len(text)] = undo(card.id)
        expect((person.peek(card.id).status, look() == before), ("undone", True))
        return changing if step == "change" else undos.pop((name, len(text)))

    return Contestant(features={f"{name}: {s}": partial(use, name, s) for name in KITS[kit][1] for s in STEPS})
