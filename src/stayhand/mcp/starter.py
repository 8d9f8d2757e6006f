"""A first policy for an MCP server, from its real list of tools, and the client configuration that uses it."""

import os
import re
import string
import textwrap
from collections.abc import Iterator, Sequence

from stayhand.mcp.credentials import HIDDEN
from stayhand.mcp.declared import pin
from stayhand.mcp.kits import NAMES, kit_named
from stayhand.mcp.wire import Json, part
from stayhand.model.text import shorten, visible
from stayhand.policy.rules import is_glob

_SAFE = frozenset(f"{string.ascii_letters}{string.digits} _-./:[]*?")
_HEAD = """\
# What an agent may do with this MCP server. After each change: stayhand policy check policy.yaml
#
#   kind: read       runs at once, so give it only to a tool that changes nothing
#   kind: undoable   runs at once, if the tool has an `undo`
#   kind: final      asks a person; add `route: run`, `hold: 90s` or `route: refuse` to change that
#
# After a write's error, nobody knows what it changed, so a person must say. If a tool's errors change nothing,
# give it `fails_cleanly: true`, or list the harmless ones: `fails_cleanly: ["*not found*"]`.
#
# A tool that is not listed asks. So does one whose definition no longer matches `pinned`.
# Lines that start with `# >` are the server's own words, which nobody has checked.
#
# policy: mcp@1   # name it once it settles; each change then needs a new name
"""
_EXAMPLE = """
# To make a tool reversible, name a read that finds the earlier state, and the call that puts it back:
#
#  set_title:
#    kind: undoable
#    preview: {tool: get_page, args: {id: args.id}}
#    effect: {targets: args.id}
#    undo: {tool: set_title, args: {id: args.id, title: preview.title}}
#    undo_if: now.title == args.title
"""


def fitting_kit(definitions: Sequence[Json]) -> str | None:
    names = {definition["name"] for definition in definitions}
    return next((name for name in NAMES if names >= kit_named(name).rules.keys()), None)


def starter_policy(definitions: Sequence[Json], kit: str | None) -> str:
    known = kit_named(kit).rules if kit else {}
    head = _HEAD + (f"\n# Use it with --kit {kit}, which adds the previews and undos.\n" if kit else _EXAMPLE)
    by_name = {definition["name"]: definition for definition in definitions}
    entries = ["\n".join(_entry(definition, known.get(name))) for name, definition in by_name.items()]
    return f"{head}\ntools:\n" + "\n\n".join(entries) + "\n"


def client_configuration(program: Sequence[str], policy: str, kit: str | None, command: Sequence[str]) -> Json:
    """A client does not pass on the shell's variables, so those that place the ledger and a kit's data are named."""
    arguments = [*program[1:], "mcp", "--policy", policy, *(["--kit", kit] if kit else []), "--", *command]
    variables = {name: os.environ[name] for name in (kit_named(kit).variables if kit else ()) if name in os.environ}
    if store := os.environ.get("STAYHAND_STORE"):
        variables["STAYHAND_STORE"] = HIDDEN if "://" in store else os.path.abspath(os.path.expanduser(store))
    entry = {"command": program[0], "args": arguments} | ({"env": variables} if variables else {})
    return {"mcpServers": {kit or "guarded": entry}}


def _entry(definition: Json, of_kit: Json | None) -> Iterator[str]:
    about = shorten(_one_line(definition.get("description") or ""), 400)
    yield from (f"  # > {line}" for line in textwrap.wrap(about, 110))
    if names := list(part(definition, "inputSchema", "properties")):
        yield f"  # > Arguments: {shorten(_one_line(', '.join(names)), 400)}"
    yield f"  {_key(definition['name'])}:"
    if of_kit:
        yield f"    kind: {of_kit['kind']}"
    elif part(definition, "annotations").get("readOnlyHint") is True:
        yield "    kind: final   # the server says that it only reads; if you agree, change this to read"
    else:
        yield "    kind: final"
    yield f"    pinned: {pin(definition)}"


def _one_line(text: object) -> str:
    """With no character at which YAML would end a comment, or refuse the file."""
    return "".join(c if c.isprintable() else "?" for c in visible(" ".join(str(text).split())))


def _key(name: str) -> str:
    """A name from the server must match only itself."""
    if is_glob(name):
        name = re.sub(r"[*?[]", r"[\g<0>]", name)
    plain = re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) and name.lower() not in ("true", "false", "null")
    return name if plain else '"{}"'.format("".join(c if c in _SAFE else f"\\U{ord(c):08x}" for c in name))
