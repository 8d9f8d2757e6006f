"""The files that keep the hook honest: its policy, its ledger, and the settings that switch it on."""

import glob
import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

_SETTINGS = ("settings.json", "settings.local.json")
_MOST_MATCHES = 1000


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


class Protected:
    def __init__(self, paths: Iterable[str | Path], project: str) -> None:
        settings = [folder / name for folder in (claude_folder(), Path(project, ".claude")) for name in _SETTINGS]
        self._paths = [Path(os.path.realpath(path)) for path in (*paths, *settings)]
        self._folded = [_folded(path) for path in self._paths]

    def covers(self, path: str, *, or_holds: bool = False) -> bool:
        real = _folded(os.path.realpath(path))
        if real.name in _SETTINGS and real.parent.name == ".claude":  # another project's, too
            return True
        if or_holds and any(_folded(own).is_relative_to(real) and own.exists() for own in self._paths):
            return True
        return any(real.is_relative_to(own) for own in self._folded)

    def named_by(self, word: str, folder: str, *, or_holds: bool = False) -> bool:
        """For a word of a shell command that runs in `folder`."""
        if not word or len(word) > 4096 or re.search(r"[\0\n]", word + folder):
            return False
        folder, word = (os.path.expanduser(os.path.expandvars(text)) for text in (folder, word))
        matches = islice(glob.iglob(word, root_dir=folder), _MOST_MATCHES) if glob.has_magic(word) else ()
        return any(self.covers(os.path.join(folder, name), or_holds=or_holds) for name in (word, *matches))


def _folded(path: str | Path) -> Path:
    """Many file systems ignore case."""
    return Path(os.fspath(path).casefold())
