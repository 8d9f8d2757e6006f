"""What stands at a path (nothing, a file, a link or a whole folder): reading it, and putting it back."""

import os
import shutil
import stat
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Literal

import msgspec

from stayhand.kits.files import attributes
from stayhand.kits.files.bounds import Identity
from stayhand.kits.files.snapshots import Snapshots, digest, missing_folders, sync_folder
from stayhand.model.errors import NotDone
from stayhand.model.text import storable

MOST_ENTRIES = 100_000
TOP = b""


class Entry(msgspec.Struct, frozen=True, array_like=True):
    kind: Literal["file", "link", "folder"]
    mode: int
    content: str = ""  # a file's hash
    leads_to: bytes = b""
    size: int = 0
    owner: tuple[int, int] | None = None
    modified: int | None = None
    attributes: dict[bytes, bytes] | None = None  # None for something new, which inherits its folder's


Tree = dict[bytes, Entry]
"""By path from the top, each folder before its contents. Empty where nothing stands."""


def same(one: Tree, other: Tree) -> bool:
    return essence(one) == essence(other)


def essence(tree: Tree) -> list[tuple[object, ...]]:
    """Without times, owners and attributes, which say nothing of whether an undo would destroy someone's work."""
    return [(name, entry.kind, entry.mode, entry.content, entry.leads_to) for name, entry in sorted(tree.items())]


def read_tree(top: Path, untouchable: Container[Identity], most_bytes: int, keep: Snapshots | None = None) -> Tree:
    """Follows no link. With `keep`, the contents of its files are stored there."""
    tree: Tree = {}
    for name, status in _survey(top, untouchable, most_bytes).items():
        path, mode, owner = _at(top, name), stat.S_IMODE(status.st_mode), (status.st_uid, status.st_gid)
        if stat.S_ISLNK(status.st_mode):
            tree[name] = Entry("link", 0, "", os.readlink(os.fsencode(path)), 0, owner, status.st_mtime_ns)
        elif stat.S_ISDIR(status.st_mode):
            tree[name] = Entry("folder", mode, "", b"", 0, owner, status.st_mtime_ns, attributes.read(path))
        else:
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                content = keep.keep(file) if keep else digest(file)
            tree[name] = Entry(
                "file", mode, content, b"", status.st_size, owner, status.st_mtime_ns, attributes.read(path)
            )
    return tree


def save_tree(snapshots: Snapshots, tree: Tree) -> str | None:
    return snapshots.keep(BytesIO(msgspec.msgpack.encode(tree))) if tree else None


def load_tree(snapshots: Snapshots, name: str | None) -> Tree:
    if name is None:
        return {}
    with snapshots.open(name) as file:
        if digest(file) != name:
            raise NotDone("its snapshot is damaged")
        file.seek(0)
        return msgspec.msgpack.decode(file.read(), type=Tree)


def put_tree(path: Path, tree: Tree, snapshots: Snapshots) -> None:
    """Make it beside its place, then rename it in, so that nobody sees half of it."""
    staged, old = _beside(path), _beside(path)
    existed = os.path.lexists(path)
    try:
        with _parents_for(path if tree else path.parent), unchanged_on_error():
            # A file that is replaced gets a new time, or build tools would not notice the change.
            _build(staged, tree, snapshots, with_times=not existed)
            if existed and (not tree or tree[TOP].kind == "folder" or _is_folder(path)):
                os.rename(path, old)  # one rename cannot replace these
            try:
                if tree:
                    os.replace(staged, path)
            except OSError:
                if os.path.lexists(old):
                    _put_back(old, path)
                raise
    finally:
        _discard(staged)
    sync_folder(path.parent)
    _discard(old)


def move_tree(source: Path, destination: Path) -> None:
    with _parents_for(destination), unchanged_on_error():
        os.rename(source, destination)
    for folder in {source.parent, destination.parent}:
        sync_folder(folder)


def remove_if_empty(folders: list[Path]) -> None:
    for folder in reversed(folders):
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def unchanged_on_error() -> Iterator[None]:
    """For steps whose failure leaves the user's files as they were."""
    try:
        yield
    except OSError as error:
        where = f": {storable(os.fsdecode(error.filename))}" if isinstance(error.filename, str | bytes) else ""
        raise NotDone(f"{error.strerror or error}{where}") from error


def _survey(top: Path, untouchable: Container[Identity], most_bytes: int) -> dict[bytes, os.stat_result]:
    """All of it is looked over before any is opened, so that a refusal is quick and reads nothing."""
    try:
        device = top.lstat().st_dev
    except FileNotFoundError:
        return {}
    found, waiting, size = {}, [TOP], 0
    while waiting:
        path = _at(top, name := waiting.pop())
        found[name] = status = path.lstat()
        if (status.st_dev, status.st_ino) in untouchable:
            raise NotDone(f"{path} is another name for something protected")
        if stat.S_ISDIR(status.st_mode):
            if status.st_dev != device:
                raise NotDone(f"{path} is another file system, mounted there")
            waiting += [os.path.join(name, child) for child in sorted(os.listdir(os.fsencode(path)), reverse=True)]
        elif stat.S_ISREG(status.st_mode):
            size += status.st_size
        elif not stat.S_ISLNK(status.st_mode):
            raise NotDone(f"{path} is a socket, pipe or device, which no snapshot can bring back")
        if size > most_bytes or len(found) + len(waiting) > MOST_ENTRIES:
            raise NotDone(f"{top} is too large for a snapshot: over {most_bytes:,} bytes or {MOST_ENTRIES:,} entries")
    return found


def _build(top: Path, tree: Tree, snapshots: Snapshots, *, with_times: bool) -> None:
    for name, entry in tree.items():
        path = _at(top, name)
        if entry.kind == "folder":
            path.mkdir(mode=0o700)
        elif entry.kind == "link":
            os.symlink(entry.leads_to, path)
        else:
            with snapshots.open(entry.content) as source:
                handle = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
                with open(handle, "w+b") as file:
                    shutil.copyfileobj(source, file)
                    if digest(file) != entry.content:
                        raise NotDone("its snapshot is damaged")
                    os.fsync(handle)
    for name, entry in reversed(tree.items()):  # a folder may be read-only, so its contents come first
        path = _at(top, name)
        if entry.kind == "folder":
            sync_folder(path)
        if entry.owner:
            with suppress(PermissionError):  # only root can give a file away
                os.lchown(path, *entry.owner)
        if entry.attributes is not None:  # after the owner, whose change clears some, and while it is writable
            attributes.write(path, entry.attributes)
        if entry.kind != "link":
            path.chmod(entry.mode)
        if with_times and entry.modified is not None:
            os.utime(path, ns=(entry.modified, entry.modified), follow_symlinks=False)


@contextmanager
def _parents_for(path: Path) -> Iterator[None]:
    made = missing_folders(path.parent)
    try:
        with unchanged_on_error():
            for folder in made:
                folder.mkdir()
                sync_folder(folder.parent)
        yield
    except NotDone:
        remove_if_empty(made)
        raise


def _put_back(old: Path, path: Path) -> None:
    try:
        os.rename(old, path)
    except OSError as error:
        raise RuntimeError(f"{path} was set aside as {old}, and could not be put back") from error


def _discard(path: Path) -> None:
    if _is_folder(path):
        with suppress(PermissionError):
            path.chmod(0o700)
        for child in path.iterdir():
            _discard(child)
        path.rmdir()
    elif os.path.lexists(path):
        path.unlink()


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _beside(path: Path) -> Path:
    return path.with_name(f".stayhand-{os.urandom(8).hex()}")


def _at(top: Path, name: bytes) -> Path:
    return top / os.fsdecode(name)
