"""A git repository on this machine, seen through the `git` program."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import IO

from msgspec import Struct

from stayhand.model.errors import NotDone
from stayhand.model.text import storable

# Looking at a repository must not run its programs, nor take a lock that the server needs.
_QUIETLY = ("git", "--no-optional-locks", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")


class State(Struct, frozen=True):
    branch: str  # empty if HEAD is detached
    commit: str  # empty before the first
    staged: str  # a hash of the entries, since `git status` rewrites the index file
    named: str  # where the branch that the call creates points


class Repository:
    def __init__(self, path: str) -> None:
        self.root = Path(os.path.realpath(os.path.expandvars(os.path.expanduser(path))))  # as GitPython reads it
        if not (self.root / ".git").exists():
            raise NotDone(f"{path} is not the top folder of a git repository on this machine")

    def git(self, *arguments: str, index: Path | None = None, or_empty: bool = False) -> str:
        environment = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
        done = subprocess.run(
            [*_QUIETLY, *arguments], cwd=self.root, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
        if done.returncode and not (or_empty and done.returncode == 1):
            raise NotDone(storable(os.fsdecode(done.stderr).strip()) or f"git {arguments[0]} failed")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def paths(self, command: str, *arguments: str, index: Path | None = None) -> list[str]:
        return self.git(command, "-z", *arguments, index=index).split("\0")[:-1]

    def commit_of(self, revision: str) -> str:
        return self.git("rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}", or_empty=True)

    def inside(self, name: str) -> Path:
        """A file of git's own, which in a linked worktree is somewhere else."""
        return self.root / self.git("rev-parse", "--git-path", name)

    def hooks(self, *names: str) -> list[str]:
        return [name for name in names if os.access(self.root / self._hooks_folder() / name, os.X_OK)]

    def state(self, new_branch: str | None) -> State:
        entries = os.fsencode(self.git("ls-files", "--stage", "-v", "-z"))
        return State(
            self.git("symbolic-ref", "-q", "HEAD", or_empty=True),
            self.commit_of("HEAD"),
            hashlib.sha256(entries).hexdigest(),
            self.commit_of(new_branch) if new_branch else "",
        )

    def staged(self) -> list[str]:
        return self.paths("diff", "--cached", "--name-only", "--no-renames")

    def would_add(self, files: list[str]) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "index")  # even a dry run locks the index
            if (index := self.inside("index")).exists():
                shutil.copy2(index, copy)
            return self.git("add", "--dry-run", "--", *files, index=copy).splitlines()

    def put_index(self, content: IO[bytes], modified: int) -> None:
        """Under git's own lock. Git judges entries by the index's time, so that goes back too."""
        index = self.inside("index")
        lock = index.with_name(f"{index.name}.lock")
        try:
            file = lock.open("xb")
        except FileExistsError:
            raise NotDone(f"another git program is using the index: {lock} exists") from None
        try:
            with file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(file.fileno())
            os.utime(lock, ns=(modified, modified))
        except BaseException:
            lock.unlink()
            raise
        lock.replace(index)

    def _hooks_folder(self) -> str:
        own = self.git("config", "--type=path", "--get-all", "core.hooksPath").splitlines()[:-1]  # the last is ours
        return own[-1] if own else os.path.join(self.git("rev-parse", "--git-common-dir"), "hooks")
