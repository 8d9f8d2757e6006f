"""The snapshot store: contents named by their hash, on disk before anything refers to them."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import IO, cast

GRACE = 3600.0
"""Seconds for which an unused snapshot stays, since its preview may be about to be recorded."""


class Snapshots:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def keep(self, source: IO[bytes], name: str | None = None) -> str:
        """Store the contents under `name`, or else once under their hash. Gives the name."""
        if name is None and self._renew(known := digest(source)):
            return known
        source.seek(0)
        self._create()
        handle, partial = tempfile.mkstemp(dir=self.folder, prefix="partial-")
        try:
            with open(handle, "w+b") as copy:
                shutil.copyfileobj(source, copy)
                copy.flush()
                os.fsync(handle)
                name = name or digest(copy)  # the source may have changed since it was hashed
            with self.lock("contents"):
                os.replace(partial, self.folder / name)
        finally:
            Path(partial).unlink(missing_ok=True)
        sync_folder(self.folder)
        return name

    def open(self, name: str) -> IO[bytes]:
        return (self.folder / name).open("rb")

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def sweep(self, needed: Callable[[], set[str]]) -> None:
        """Drop what is not `needed`, unless a recent preview has used it."""
        cutoff = time.time() - GRACE  # taken first, so that whatever is recorded meanwhile is newer
        wanted = needed()
        for path in self.folder.glob("*"):
            if path.name not in wanted and path.suffix != ".lock":
                with self.lock("contents"), suppress(FileNotFoundError):
                    if path.stat().st_mtime < cutoff:
                        path.unlink()

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Held against other threads and other processes."""
        import fcntl  # POSIX only, and `stayhand undo` imports this module everywhere

        self._create()
        handle = os.open(self.folder / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            yield
        finally:
            os.close(handle)

    def _renew(self, name: str) -> bool:
        with self.lock("contents"):
            if not self.has(name):
                return False
            os.utime(self.folder / name)
        return True

    def _create(self) -> None:
        for folder in missing_folders(self.folder):
            folder.mkdir(mode=0o700, exist_ok=True)
            sync_folder(folder.parent)


def digest(source: IO[bytes]) -> str:
    source.seek(0)
    return hashlib.file_digest(cast(BufferedIOBase, source), "sha256").hexdigest()


def missing_folders(folder: Path) -> list[Path]:
    """Those that must be made for it to exist, outermost first."""
    return [] if os.path.lexists(folder) else [*missing_folders(folder.parent), folder]


def sync_folder(folder: Path) -> None:
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
