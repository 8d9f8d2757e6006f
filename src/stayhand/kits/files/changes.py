"""The preview, check and undo of a change to files, whichever program makes the change."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import msgspec
from platformdirs import user_data_path

from stayhand.gate.context import ActionView, views
from stayhand.gate.gate import Gate
from stayhand.kits.files import attributes, texts, trees
from stayhand.kits.files.bounds import Bounds, Where, absolute_paths, is_direct
from stayhand.kits.files.snapshots import Snapshots, missing_folders
from stayhand.kits.files.trees import TOP, Entry, Tree, unchanged_on_error
from stayhand.model.action import short_hash
from stayhand.model.effect import Effect
from stayhand.model.errors import NotDone
from stayhand.model.text import listed, shorten, storable

MOST_BYTES = 1024**3
_MOST_SHOWN = 20_000
_KEY = "stayhand.files"


class Change(NamedTuple):
    path: Path
    before: Tree
    after: Tree | None  # None if nobody knows yet


class _Kept(msgspec.Struct):
    """An action's `restore`. Trees are named here, and kept with the snapshots."""

    paths: list[str]
    before: list[str | None]
    after: list[str | None] | None
    new_folders: list[str]
    receipt: str  # the name under which `record_result` writes
    renamed: bool
    roots: list[str] = []  # only if any process could carry out its undo


class FileChanges:
    """Snapshots under `roots`. It registers no tool: give its `undo` and `check` to one."""

    def __init__(
        self,
        gate: Gate,
        roots: Where | Iterable[Where],
        *,
        protect: Where | Iterable[Where] = (),
        snapshots: Where | None = None,
        max_bytes: int = MOST_BYTES,
    ) -> None:
        self.snapshots = Snapshots(shelf(gate, snapshots))
        base, usual = self.snapshots.folder.parent, shelf(gate).parent
        ours = [name + ending for name in _ledger_files(gate) for ending in ("", "-wal", "-shm", "-journal")]
        others = [path for path in (gate.policy_path, gate.settings_path, os.environ.get("STAYHAND_SETTINGS")) if path]
        self.bounds = Bounds(roots, [base, usual, *ours, *others, *absolute_paths(protect)])
        self._gate, self._max_bytes = gate, max_bytes
        self._umask = _umask()
        gate.on_purge(self.sweep)

    def preview_write(self, path: Where, content: bytes) -> Effect:
        if os.fspath(path).endswith("/"):
            raise NotDone(f"{path} ends in a slash, so it names a folder")
        return self._preview_content("Write", path, lambda _: content)

    def preview_edit(self, path: Where, old: str, new: str, replace_all: bool = False) -> Effect:
        def edit(before: Tree) -> bytes:
            self._must_exist(path, before)
            return texts.edited(self._content(before), old, new, replace_all)

        return self._preview_content("Edit", path, edit)

    @unchanged_on_error()
    def preview_folder(self, path: Where) -> Effect:
        place = self.bounds.resolve(path, follow=True)
        if os.path.lexists(place):
            raise NotDone(f"{path} already exists")
        after = {TOP: Entry("folder", 0o777 & ~self._umask)}
        return self._effect(f"Create {self._named(place, after)}", [Change(place, {}, after)])

    @unchanged_on_error()
    def preview_delete(self, path: Where) -> Effect:
        place = self.bounds.resolve(path, follow=False)
        before = self._must_exist(path, self._read(place, keep=True))
        return self._effect(f"Delete {self._named(place, before)}", [Change(place, before, {})])

    @unchanged_on_error()
    def preview_move(self, source: Where, destination: Where) -> Effect:
        start, end = (self.bounds.resolve(path, follow=False) for path in (source, destination))
        if os.path.lexists(end):
            raise NotDone(f"{destination} already exists; give the full new path, or delete what is there first")
        if end.is_relative_to(start):
            raise NotDone(f"{source} cannot be moved into itself")
        tree = self._must_exist(source, self._read(start))  # a rename loses nothing, so no contents are kept
        summary = f"Move {self._named(start, tree)} to {self.bounds.label(end)}"
        return self._effect(summary, [Change(start, tree, {}), Change(end, self._read(end), tree)], renamed=True)

    @unchanged_on_error()
    def preview_unknown(self, paths: Iterable[Where], *, follow: bool = True) -> Effect:
        """For a write whose result cannot be foreseen. Its undo needs `record_result`."""
        places = dict.fromkeys(self.bounds.resolve(path, follow=follow) for path in paths)
        changes = [Change(place, self._read(place, keep=True), None) for place in places]
        return self._effect(f"Change {listed(self.bounds.label(place) for place in places)}", changes)

    def record_result(self, action: ActionView) -> None:
        """Call it once another program has written, so that the undo can tell that write from later ones."""
        kept = _kept(action.effect.restore)
        found = [trees.save_tree(self.snapshots, self._read(self._place(path))) for path in kept.paths]
        self.snapshots.keep(BytesIO(msgspec.json.encode(found)), kept.receipt)

    def apply(self, action: ActionView) -> None:
        """Make the change that was previewed, if the files are still as the preview found them."""
        with self._turn(action) as (kept, changes):
            self._shift(changes, kept.renamed, "its preview")

    def undo(self, action: ActionView) -> None:
        with self._turn(action) as (kept, changes):
            back = []
            for path, before, after in reversed(changes):
                if after is None:
                    raise NotDone("what the write left was never recorded, so an undo could destroy later work")
                if before and not path.parent.is_dir():
                    raise NotDone(f"the folder that held {self.bounds.label(path)} has gone since")
                back.append(Change(path, after, before))
            self._shift(back, kept.renamed, "that action")
            trees.remove_if_empty([folder for folder in map(Path, kept.new_folders) if is_direct(folder)])

    def check(self, action: ActionView) -> bool | None:
        with self._turn(action) as (_, changes):
            found = [(change, self._read(change.path)) for change in changes]
        if all(change.after is not None and trees.same(now, change.after) for change, now in found):
            return True
        return False if all(trees.same(now, change.before) for change, now in found) else None

    def sweep(self) -> None:
        """Drop the snapshots that no action needs any more. Each real purge calls it."""

        def needed() -> set[str]:
            names = set()
            for restore in self._gate.restore_data():
                if isinstance(restore, dict) and _KEY in restore:
                    kept = _kept(restore)
                    names.add(kept.receipt)
                    for name in filter(None, [*kept.before, *(self._after(kept) or ())]):
                        with suppress(FileNotFoundError, NotDone):  # lost or damaged: no undo can use it
                            names |= {name, *(e.content for e in trees.load_tree(self.snapshots, name).values())}
            return names

        self.snapshots.sweep(needed)

    @unchanged_on_error()
    def _preview_content(self, verb: str, path: Where, make: Callable[[Tree], bytes]) -> Effect:
        place = self.bounds.resolve(path, follow=True)
        if place.is_dir():
            raise NotDone(f"{path} is a folder")
        before = self._read(place, keep=True)
        if before and not os.access(place, os.W_OK):  # a rename would replace it regardless
            raise NotDone(f"{path} is read-only")
        content = make(before)
        if len(content) > self._max_bytes:
            raise NotDone(f"{path} would be too large for a snapshot: over {self._max_bytes:,} bytes")
        was = before.get(TOP) or Entry("file", 0o666 & ~self._umask)
        name, kept = self.snapshots.keep(BytesIO(content)), attributes.for_new_content(was.attributes)
        after = Entry("file", was.mode, name, size=len(content), owner=was.owner, attributes=kept)
        summary = f"{verb if before else 'Create'} {self.bounds.label(place)}"
        return self._effect(summary, [Change(place, before, {TOP: after})])

    def _effect(self, summary: str, changes: list[Change], *, renamed: bool = False) -> Effect:
        afters = [change.after for change in changes if change.after is not None]
        kept = _Kept(
            paths=[str(change.path) for change in changes],
            before=[trees.save_tree(self.snapshots, change.before) for change in changes],
            after=[trees.save_tree(self.snapshots, tree) for tree in afters] if afters else None,
            new_folders=sorted({str(folder) for change in changes for folder in missing_folders(change.path.parent)}),
            receipt=f"result-{os.urandom(16).hex()}",
            renamed=renamed,
            roots=list(map(str, self.bounds.roots)) if self._is_whole_undo() else [],
        )
        shown = [self._shown(change, with_diff=not renamed) for change in changes]
        return Effect(
            summary=summary,
            targets=kept.paths,
            count=sum(_files_in(change.before) for change in changes) or 1,
            changes=storable("".join(shown)),
            restore={_KEY: msgspec.structs.asdict(kept)},
        )

    def _is_whole_undo(self) -> bool:
        """Whether the tool being previewed needs none of the application's code, nor its settings, to be undone."""
        tool = self._gate.declared.get(view.tool) if (view := views.get()) else None
        plain = tool is not None and getattr(tool.declared.undo, "__func__", None) is FileChanges.undo
        return plain and self._max_bytes <= MOST_BYTES and self.snapshots.folder == shelf(self._gate)

    def _shown(self, change: Change, *, with_diff: bool) -> str:
        """A decision is bound to this text, so wherever it leaves something out it carries a fingerprint."""
        path, before, after = change
        label, text = self.bounds.label(path), None
        sides = [before, after or {}]
        comparable = all(side[TOP].kind == "file" and side[TOP].size <= texts.MOST_DIFF_BYTES for side in sides if side)
        if with_diff and after is not None and comparable:
            text = texts.diff(label, *(self._content(side) if side else None for side in sides))
        if text and len(text) <= _MOST_SHOWN:
            return text
        brief = f"{label}: {_described(before)} → {'not known yet' if after is None else _described(after)}\n"
        return brief + (f"{shorten(text, _MOST_SHOWN)}\n" if text else "")

    @contextmanager
    def _turn(self, action: ActionView) -> Iterator[tuple[_Kept, list[Change]]]:
        """The gate orders writes to one path, but a folder and a file inside it are two paths."""
        kept = _kept(action.effect.restore)
        with self.snapshots.lock("writes"):
            with unchanged_on_error():
                after = self._after(kept)
                changes = [
                    Change(
                        self._place(path),
                        trees.load_tree(self.snapshots, kept.before[index]),
                        None if after is None else trees.load_tree(self.snapshots, after[index]),
                    )
                    for index, path in enumerate(kept.paths)
                ]
            yield kept, changes

    def _shift(self, changes: list[Change], renamed: bool, since: str) -> None:
        with unchanged_on_error():
            for path, before, _ in changes:
                if not trees.same(self._read(path), before):
                    raise NotDone(f"{self.bounds.label(path)} has changed since {since}")
        if renamed:
            trees.move_tree(changes[0].path, changes[1].path)
            return
        for done, (path, _, after) in enumerate(change for change in changes if not _is_idle(change)):
            try:
                trees.put_tree(path, after or {}, self.snapshots)
            except NotDone as error:
                if done:
                    raise RuntimeError(f"only {done} of {len(changes)} paths were written: {error}") from error
                raise

    def _after(self, kept: _Kept) -> list[str | None] | None:
        if not self.snapshots.has(kept.receipt):
            return kept.after
        with self.snapshots.open(kept.receipt) as file:
            return msgspec.json.decode(file.read(), type=list[str | None])

    def _place(self, recorded: str) -> Path:
        if str(path := self.bounds.resolve(recorded, follow=False)) != recorded:
            raise NotDone(f"a link now leads {recorded} somewhere else")
        return path

    def _read(self, path: Path, *, keep: bool = False) -> Tree:
        return trees.read_tree(path, self.bounds.untouchable(), self._max_bytes, self.snapshots if keep else None)

    def _content(self, tree: Tree) -> bytes:
        with self.snapshots.open(tree[TOP].content) as file:
            return file.read()

    def _named(self, path: Path, tree: Tree) -> str:
        kind = tree[TOP].kind
        return ("" if kind == "file" else f"the {kind} ") + self.bounds.label(path)

    @staticmethod
    def _must_exist(path: Where, tree: Tree) -> Tree:
        if not tree:
            raise NotDone(f"{path} does not exist")
        return tree


def roots_to_undo_alone(restore: object) -> list[str]:
    """The roots with which any process on this machine can take the action back. None, if it needs the application."""
    roots = _kept(restore).roots if isinstance(restore, dict) and _KEY in restore else []
    return roots if all(map(os.path.isdir, roots)) else []


def shelf(gate: Gate, snapshots: Where | None = None) -> Path:
    """The folder of a gate's snapshots. A sweep knows only one gate's actions in one ledger, so none shares it."""
    on_disk = _ledger_files(gate)
    usual = Path(f"{on_disk[1]}.snapshots") if on_disk else user_data_path("stayhand", False) / "snapshots"
    (base,) = absolute_paths(snapshots or usual)
    return base / short_hash(gate.name, None if on_disk and not snapshots else on_disk[1:] or gate.ledger.driver.name)


def _ledger_files(gate: Gate) -> list[str]:
    ledger = gate.ledger.driver.name
    return [ledger, os.path.realpath(ledger)] if os.path.isabs(ledger) else []


def _kept(restore: dict[str, object]) -> _Kept:
    return msgspec.convert(restore[_KEY], _Kept)


def _is_idle(change: Change) -> bool:
    return change.after is None or trees.same(change.before, change.after)


def _files_in(tree: Tree) -> int:
    return sum(entry.kind != "folder" for entry in tree.values())


def _described(tree: Tree) -> str:
    if not tree:
        return "nothing"
    top, fingerprint = tree[TOP], short_hash(trees.essence(tree))
    if top.kind == "link":
        return f"a link to {os.fsdecode(top.leads_to)}"
    size = f"{sum(entry.size for entry in tree.values()):,} bytes, fingerprint {fingerprint}"
    if top.kind == "file":
        return f"a file ({size})"
    names = listed((os.fsdecode(name) for name, entry in tree.items() if entry.kind != "folder"), 20)
    return f"a folder of {_files_in(tree):,} files ({size})" + (f" [{names}]" if names else "")


def _umask() -> int:
    """It can be read only by setting it. A file that another thread makes meanwhile is merely private."""
    os.umask(mask := os.umask(0o077))
    return mask
