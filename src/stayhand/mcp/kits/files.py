"""The reference filesystem server. It does the writing; snapshots on this machine take that back."""

import os
import unicodedata
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from stayhand.gate.context import ActionView, current
from stayhand.kits.files import FileChanges
from stayhand.mcp.kits.base import READ, UNDOABLE, Kit, look, typed
from stayhand.mcp.upstream import ToolError
from stayhand.mcp.wire import Json, text_of
from stayhand.model.effect import Effect
from stayhand.model.errors import NotDone
from stayhand.model.text import listed, shorten, storable

_READS = (  # noqa: SIM905
    "read_file read_text_file read_media_file read_multiple_files list_directory list_directory_with_sizes "
    "directory_tree search_files get_file_info list_allowed_directories"
).split()
_ROOTS = "roots"
_MOST_SHOWN = 20_000


class _Place(Struct):
    path: str


class _Write(_Place):
    content: str


class _Edit(_Place):
    edits: list[Json]
    dryRun: bool = False


class _Move(Struct):
    source: str
    destination: str


class FilesKit(Kit):
    rules: ClassVar = dict.fromkeys(_READS, READ) | {
        "write_file": UNDOABLE,
        "edit_file": UNDOABLE
        | {
            "tiers": [
                {"name": "dry_run", "when": "has(facts.dry_run)", "route": "run", "kind": "read"},
                {"name": "usual", "route": "run"},
            ]
        },
        "create_directory": UNDOABLE,
        "move_file": UNDOABLE,
    }
    undoes_alone = True

    def hooks(self, tool: str) -> Json:
        previews = {
            "write_file": _write,
            "edit_file": self._edit,
            "create_directory": _create_directory,
            "move_file": _move,
        }
        if tool not in previews:
            return {}
        hooks: Json = {"undo": self._undo, "check": self._check, "after": self._after}
        if tool in ("edit_file", "move_file"):  # each ends in one rename
            hooks["fails_cleanly"] = ToolError
        return hooks | {"preview": partial(self._preview, previews[tool])}

    def _preview(self, describe: Callable[[FileChanges, list[str], Json], Effect], arguments: Json) -> Effect:
        # Asked each time, since the client's roots replace the command line's whenever it sends them.
        roots = look(self.server, "list_allowed_directories", {})["content"].split("\n")[1:]
        if not any(roots):
            raise NotDone("the server has no allowed directories")
        if missing := [root for root in roots if not os.path.isdir(root)]:
            raise NotDone(
                f"there is no folder {listed(missing)} here, and the files kit must see the same files as the server"
            )
        changes = self._changes(roots)
        effect = describe(changes, roots, arguments)
        self.tidy(changes.snapshots)
        return replace(effect, restore=effect.restore | {_ROOTS: roots}) if effect.restore else effect

    def _edit(self, changes: FileChanges, roots: list[str], arguments: Json) -> Effect:
        call = typed(arguments, _Edit)
        if call.dryRun:
            return Effect(summary=f"Show an edit of {call.path}, without making it", facts={"dry_run": True})
        place = locate(call.path, roots)
        if not place.is_file():
            raise NotDone(f"{call.path} is not a file")
        effect = changes.preview_unknown([place])
        # The server matches loosely, and turns CRLF into LF, so only it can say what the edit will be.
        fenced = look(self.server, "edit_file", arguments | {"dryRun": True})["content"]
        diff = fenced.strip().strip("`").partition("\n--- ")[2]
        shown = f"{effect.changes}--- {shorten(storable(diff), _MOST_SHOWN)}"
        return replace(effect, summary=f"Edit {changes.bounds.label(place)}", changes=shown)

    def _after(self, result: Json) -> None:
        action = current()
        if changes := self._of(action):
            # If nothing changed here, the server wrote somewhere that we cannot see, and no undo may claim success.
            idle_edit = action.tool == "edit_file" and "\n@@ " not in text_of(result)
            if idle_edit or changes.check(action) is not False:
                changes.record_result(action)

    def _undo(self, action: ActionView) -> None:
        if changes := self._of(action):
            changes.undo(action)

    def _check(self, action: ActionView) -> bool | None:
        changes = self._of(action)
        return changes.check(action) if changes else True

    def _of(self, action: ActionView) -> FileChanges | None:
        """None for a call that had nothing to change."""
        roots = (action.effect.restore or {}).get(_ROOTS)
        if roots and not (roots := [root for root in roots if os.path.isdir(root)]):
            raise NotDone("the folders that it wrote in are not on this machine")
        return self._changes(roots) if roots else None

    def _changes(self, roots: list[str]) -> FileChanges:
        if (key := tuple(roots)) not in self._by_roots:
            self._by_roots[key] = FileChanges(self.gate, roots, protect=self.protect)
        return self._by_roots[key]

    @cached_property
    def _by_roots(self) -> dict[tuple[str, ...], FileChanges]:
        return {}


def _write(changes: FileChanges, roots: list[str], arguments: Json) -> Effect:
    call = typed(arguments, _Write)
    place = locate(call.path, roots)
    if not place.parent.is_dir():
        raise NotDone(f"the folder of {call.path} does not exist; create it first")
    return changes.preview_write(place, call.content.encode())


def _create_directory(changes: FileChanges, roots: list[str], arguments: Json) -> Effect:
    call = typed(arguments, _Place)
    place = locate(call.path, roots)
    if place.is_dir() and any(place.is_relative_to(root) for root in changes.bounds.roots):
        return Effect(summary=f"Leave the folder {call.path} as it is")
    return changes.preview_folder(place)


def _move(changes: FileChanges, roots: list[str], arguments: Json) -> Effect:
    call = typed(arguments, _Move)
    effect = changes.preview_move(locate(call.source, roots), locate(call.destination, roots))
    # One rename, which loses nothing, however much the folder holds.
    return replace(effect, count=1, affected={"files": effect.count} if (effect.count or 0) > 1 else {})


def locate(given: str, roots: list[str]) -> Path:
    """The place that the server takes a path to mean. It drops `..` before it follows any link."""
    if "\0" in given:
        raise NotDone("a path must not hold a NUL character")
    text = os.path.expanduser(given) if given == "~" or given.startswith("~/") else given
    candidates = [Path("/", os.path.normpath(os.path.join(root, text)).lstrip("/")) for root in roots]
    for named in candidates:
        if holders := [root for root in roots if named.is_relative_to(root)]:
            root = max(holders, key=len)
            place = Path(os.path.realpath(root))
            for part in named.relative_to(root).parts:
                place = _step(place, part)
            return place
    raise NotDone(f"{given} is outside the server's allowed directories")


def _step(folder: Path, name: str) -> Path:
    """A name that is not there stands for one that is, if they differ only in Unicode normalisation."""
    if not os.path.lexists(folder / name) and os.path.isdir(folder):
        normal = partial(unicodedata.normalize, "NFC")
        name = next((other for other in os.listdir(folder) if normal(other) == normal(name)), name)
    return Path(os.path.realpath(folder / name))


KIT = FilesKit
