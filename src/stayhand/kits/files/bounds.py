"""Where the kit may act: under its roots, and never on what keeps the gate honest."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from stayhand.model.errors import BadInput, NotDone

Where = str | os.PathLike[str]
Identity = tuple[int, int]


class Bounds:
    def __init__(self, roots: Where | Iterable[Where], protected: Iterable[Where]) -> None:
        self.roots = [Path(os.path.realpath(root)) for root in absolute_paths(roots)]
        self._protected = absolute_paths(protected)
        if not self.roots:
            raise BadInput("name at least one folder in roots")
        for root in self.roots:
            if not root.is_dir():
                raise BadInput(f"the root {root} is not a folder")

    def resolve(self, given: Where, *, follow: bool) -> Path:
        """The real place that a path names. Unless `follow`, a link at its end is itself the place."""
        text = os.fspath(given)
        if not text or "\0" in text:
            raise NotDone("a path must not be empty or hold a NUL character")
        if text == "~" or text.startswith("~/"):
            raise NotDone("`~` is not expanded; give the full path")
        named = self.roots[0] / text
        whole = follow or named.name == ".."
        path = Path(os.path.realpath(named)) if whole else Path(os.path.realpath(named.parent), named.name)
        # realpath gives up at a loop of links, and leaves whatever follows it unresolved.
        if (whole and path.is_symlink()) or not is_direct(path):
            raise NotDone(f"{text} leads through a loop of links")
        if any(root.is_relative_to(path) for root in self.roots):
            raise NotDone(f"{text} is a root or holds one; name something inside a root")
        if not (holders := [root for root in self.roots if path.is_relative_to(root)]):
            raise NotDone(f"{text} is outside the folders that this tool may change")
        if all(".git" in map(str.casefold, path.parts[len(root.parts) :]) for root in holders):
            raise NotDone(f"{text} is protected: a change in .git can run code, which no undo takes back")
        if self._is_protected(path):
            raise NotDone(f"{text} is protected, or holds or leads to something that is")
        return path

    def untouchable(self) -> set[Identity]:
        """What is protected, and each folder and link on the way to it, whatever name it is reached by."""
        return _identities(step for path in self._protected for step in _way_to(path))

    def label(self, path: Path) -> str:
        """The shortest way to write it that `resolve` reads as the same place."""
        return str(path.relative_to(self.roots[0]) if path.is_relative_to(self.roots[0]) else path)

    def _is_protected(self, path: Path) -> bool:
        real = [Path(os.path.realpath(protected)) for protected in self._protected]
        # By name too, for what does not exist yet; many file systems ignore case.
        name, names = Path(str(path).casefold()), [Path(str(other).casefold()) for other in real]
        if any(name.is_relative_to(other) or other.is_relative_to(name) for other in names):
            return True
        return bool(_identities([path]) & self.untouchable() or _identities(path.parents) & _identities(real))


def absolute_paths(given: Where | Iterable[Where]) -> list[Path]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    return [Path(path).expanduser().absolute() for path in paths]


def is_direct(path: Path) -> bool:
    """Whether no link leads to it."""
    return os.path.realpath(path.parent) == str(path.parent)


def _identities(paths: Iterable[Path]) -> set[Identity]:
    """Found without opening anything: closing a SQLite file would drop this process's locks on it."""
    found = set()
    for path in paths:
        with suppress(OSError):
            status = path.lstat()
            found.add((status.st_dev, status.st_ino))
    return found


def _way_to(path: Path) -> Iterator[Path]:
    for step in (path, *path.parents):
        yield step
        if step.is_symlink() and step.exists():  # a loop of links does not exist
            yield from _way_to(Path(os.path.realpath(step.parent), step.readlink()))
