"""The reference git server. It has no tool that takes anything back, so the `git` program on this machine does."""

import os
from collections.abc import Callable
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from typing import ClassVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stayhand.gate.context import ActionView, current
from stayhand.kits.files.changes import shelf
from stayhand.kits.files.snapshots import Snapshots
from stayhand.mcp.kits.base import READ, UNDOABLE, Kit, typed, with_no_way_back
from stayhand.mcp.kits.repository import Repository, State
from stayhand.mcp.wire import Json
from stayhand.model.effect import Effect
from stayhand.model.errors import NotDone
from stayhand.model.text import listed, shorten, storable

_READS = ("git_status", "git_diff_unstaged", "git_diff_staged", "git_diff", "git_log", "git_show", "git_branch")
_KEY = "stayhand.git"
_HEADS = "refs/heads/"
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


class _Arguments(Struct):
    repo_path: str
    files: list[str] = []
    message: str = ""
    branch_name: str = ""


class _Kept(Struct):
    root: str
    before: State
    new_branch: str | None
    receipt: str  # the name under which the state that the call left is kept
    index: tuple[str, int] | None = None  # its snapshot, and its time


def _add(repository: Repository, call: _Arguments) -> Effect:
    return _about_files("Stage changes", repository.would_add(call.files))


def _reset(repository: Repository, call: _Arguments) -> Effect:
    return _about_files("Unstage changes", repository.staged())


def _commit(repository: Repository, call: _Arguments) -> Effect:
    staged = repository.staged()
    effect = _about_files(f"Commit {shorten(call.message.partition(chr(10))[0], 80)!r}", staged)
    effect.consequences = _hooks_run(repository, "pre-commit", "commit-msg", "post-commit")
    if repository.inside("MERGE_HEAD").exists():
        return with_no_way_back(effect, "It concludes a merge, whose state an undo could not bring back")
    if not staged:
        raise NotDone("nothing is staged; use git_add first")
    return effect


def _create_branch(repository: Repository, call: _Arguments) -> Effect:
    if repository.commit_of(_HEADS + call.branch_name):
        raise NotDone(f"the branch {call.branch_name} already exists")
    return Effect(summary=f"Create the branch {call.branch_name}")


def _checkout(repository: Repository, call: _Arguments) -> Effect:
    if not (target := repository.commit_of(call.branch_name)):
        raise NotDone(f"{call.branch_name} is no branch or commit")
    effect = Effect(
        summary=f"Switch to {call.branch_name}",
        changes={"commit": (repository.commit_of("HEAD"), target)},
        consequences=_hooks_run(repository, "post-checkout"),
    )
    if not repository.commit_of("HEAD"):
        return with_no_way_back(effect, "It leaves a branch that has no commit to go back to")
    if any(repository.inside(name).exists() for name in _UNDER_WAY):
        return with_no_way_back(effect, "It abandons the merge, cherry-pick or revert that is under way")
    if lost := _ignored_in_the_way(repository, target):
        return with_no_way_back(effect, f"It overwrites ignored files, of which git has no copy: {listed(lost)}")
    return effect


def _ignored_in_the_way(repository: Repository, target: str) -> list[str]:
    added = repository.paths("diff", "--name-only", "--no-renames", "--diff-filter=A", "HEAD", target)
    ways = {way for name in added for way in (Path(name), *Path(name).parents[:-1])}
    whole, root = set(map(Path, added)), repository.root
    there = [w for w in ways if os.path.lexists(root / w) and (w in whole or not (root / w).is_dir())]
    if not there:
        return []
    ignored = repository.paths(
        "ls-files", "--others", "--ignored", "--exclude-standard", "--", *(f":(literal){way}" for way in there)
    )
    return list(map(storable, ignored))


def _about_files(summary: str, lines: list[str]) -> Effect:
    """One call is one thing, however many files: none of them loses its contents."""
    shown = shorten(storable("".join(f"{line}\n" for line in lines)), 20_000)
    return Effect(summary=summary, affected={"files": len(lines)}, changes=shown)


def _hooks_run(repository: Repository, *names: str) -> list[str]:
    return [f"The {name} hook may run, and an undo leaves what it does" for name in repository.hooks(*names)]


_PREVIEWS: dict[str, Callable[[Repository, _Arguments], Effect]] = {
    "git_add": _add,
    "git_reset": _reset,
    "git_commit": _commit,
    "git_create_branch": _create_branch,
    "git_checkout": _checkout,
}


class GitKit(Kit):
    rules: ClassVar = dict.fromkeys(_READS, READ) | dict.fromkeys(_PREVIEWS, UNDOABLE)
    undoes_alone = True

    def hooks(self, tool: str) -> Json:
        if tool not in _PREVIEWS:
            return {}
        return {"preview": partial(self._preview, tool), "undo": self._undo, "check": _check, "after": self._after}

    def _preview(self, tool: str, arguments: Json) -> Effect:
        call = typed(arguments, _Arguments)
        repository = Repository(call.repo_path)
        self._must_be_allowed(repository)
        effect, root = _PREVIEWS[tool](repository, call), str(repository.root)
        new_branch = _HEADS + call.branch_name if tool == "git_create_branch" else None
        kept = _Kept(root, repository.state(new_branch), new_branch, f"result-{os.urandom(16).hex()}")
        if tool in ("git_add", "git_reset") and (index := repository.inside("index")).exists():
            with index.open("rb") as file:
                kept.index = self._snapshots.keep(file), os.fstat(file.fileno()).st_mtime_ns
        self.tidy(self._snapshots)
        return replace(
            effect,
            summary=f"{effect.summary} in {repository.root.name}",
            targets=[f"{root} {new_branch}" if new_branch else root],
            restore={_KEY: msgspec.to_builtins(kept)},
        )

    def _must_be_allowed(self, repository: Repository) -> None:
        """A preview must not show a repository that the server would refuse to."""
        if (given := self.option("--repository", "-r")) is None:
            return
        start = Path(os.path.realpath(os.path.expanduser(given)))
        top = next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), start)
        if not repository.root.is_relative_to(top):
            raise NotDone(f"{repository.root} is outside the server's repository")

    def _after(self, result: Json) -> None:
        kept = _kept(current())
        self._snapshots.keep(BytesIO(msgspec.json.encode(Repository(kept.root).state(kept.new_branch))), kept.receipt)

    def _undo(self, action: ActionView) -> None:
        kept = _kept(action)
        repository, before = Repository(kept.root), kept.before
        if not self._snapshots.has(kept.receipt):
            raise NotDone("what the call left was never recorded, so an undo could destroy later work")
        with self._snapshots.open(kept.receipt) as file:
            left = msgspec.json.decode(file.read(), type=State)
        now = repository.state(kept.new_branch)
        if kept.new_branch:
            if not now.named or now.named != left.named:
                raise NotDone("the branch has changed since that action")
            repository.git("branch", "-D", "--", kept.new_branch.removeprefix(_HEADS))  # refused if checked out
        elif (now.branch, now.commit) != (left.branch, left.commit):
            raise NotDone("HEAD has moved since that action")
        elif action.tool == "git_commit":
            _uncommit(repository, before, left)
        elif action.tool == "git_checkout":
            back = ["--", before.branch.removeprefix(_HEADS)] if before.branch else ["--detach", "--", before.commit]
            repository.git("switch", "--no-overwrite-ignore", "--no-guess", *back)  # refused if work would be lost
        elif now.staged != left.staged:
            raise NotDone("what is staged has changed since that action")
        elif kept.index:
            with self._snapshots.open(kept.index[0]) as file:
                repository.put_index(file, kept.index[1])
        else:
            repository.git("read-tree", "--empty")

    @cached_property
    def _snapshots(self) -> Snapshots:
        snapshots = Snapshots(Path(f"{shelf(self.gate)}-git"))
        self.gate.on_purge(lambda: snapshots.sweep(self._needed))
        return snapshots

    def _needed(self) -> set[str]:
        found = [typed(data[_KEY], _Kept) for data in self.gate.restore_data() if _KEY in data]
        return {kept.receipt for kept in found} | {kept.index[0] for kept in found if kept.index}


def _uncommit(repository: Repository, before: State, left: State) -> None:
    """What it committed is staged again."""
    if left.commit == before.commit or repository.commit_of(f"{left.commit}^") != before.commit:
        raise NotDone("HEAD is not the one commit that the action made")
    if pushed := repository.git("for-each-ref", "--format=%(refname:short)", "--contains", left.commit, "refs/remotes"):
        raise NotDone(f"the commit has been pushed, to {listed(pushed.splitlines())}")
    moved = ["--", "HEAD", before.commit] if before.commit else ["-d", "--", "HEAD"]
    repository.git("update-ref", "-m", "stayhand undo", *moved, left.commit)


def _check(action: ActionView) -> bool | None:
    kept = _kept(action)
    return False if Repository(kept.root).state(kept.new_branch) == kept.before else None


def _kept(action: ActionView) -> _Kept:
    return typed(action.effect.restore[_KEY], _Kept)


KIT = GitKit
