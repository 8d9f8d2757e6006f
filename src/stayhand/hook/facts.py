"""What a shell command would do, as facts for the policy. The policy decides what follows from them."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from stayhand.hook.protected import Protected
from stayhand.hook.wrappers import Invocation, Reading

_PUBLISH = {
    **dict.fromkeys(["npm", "pnpm", "yarn", "bun"], ("publish", "unpublish")),
    **dict.fromkeys(["lerna", "changeset", "deno", "jsr", "vsce", "ovsx"], ("publish",)),
    **dict.fromkeys(["uv", "poetry", "flit", "hatch", "pdm", "maturin"], ("publish",)),
    **dict.fromkeys(["docker", "podman", "buildah"], ("push", "--push")),
    **dict.fromkeys(["gradle", "gradlew"], ("publish",)),
    **dict.fromkeys(["mvn", "mvnw"], ("deploy",)),
    **dict.fromkeys(["dart", "flutter"], ("pub publish",)),
    "cargo": ("publish", "yank"),
    "twine": ("upload",),
    "gem": ("push", "yank"),
    "helm": ("push",),
    "nuget": ("push",),
    "dotnet": ("nuget push",),
    "pod": ("trunk push",),
    "mix": ("hex.publish",),
    "gh": ("release create", "release upload", "release delete"),
}
_GIT_VALUES = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
_ONLY_LOOKS = (["list"], ["show"], ["doctor"], ["review"], ["replay"], ["report"], ["power"], ["audit"])
_ONLY_LOOKS_TOO = (["hook", "policy"], *(["policy", word] for word in ("check", "explain", "diff", "schema")))

_READERS = {"cat", "head", "tail", "less", "more", "grep", "rg", "ls", "wc", "diff", "cmp", "stat", "file", "du", "jq"}
_READERS |= {"echo", "printf", "test", "realpath", "readlink", "dirname", "basename", "cd", "pushd", "stayhand"}
_GIT_READERS = ("add", "commit", "diff", "log", "show", "status", "blame", "grep", "ls-files", "check-ignore")
_COPIERS = ("cp", "mv", "ln", "install", "rsync")


def facts_of(command: str, cwd: str, protected: Protected) -> dict[str, Any]:
    reading = Reading(command)
    runs = [_without_git_options(invocation) for invocation in reading.invocations]
    return {
        "programs": sorted({run.program for run in runs}),
        "commands": [" ".join([run.program, *run.arguments])[:500] for run in runs if not run.wraps],
        "force_push": any(map(_force_pushes, runs)),
        "recursive_delete": any(map(_deletes_recursively, runs)),
        "publishes": any(map(_publishes, runs)),
        "operates_stayhand": any(map(_operates_stayhand, runs)),
        "changes_protected": _changes_protected(runs, reading.written, cwd, protected),
        "unreadable": not reading.complete,
    }


def _without_git_options(run: Invocation) -> Invocation:
    arguments = run.arguments
    while run.program == "git" and arguments and arguments[0].startswith("-"):
        arguments = arguments[2 if arguments[0] in _GIT_VALUES else 1 :]
    return run._replace(arguments=arguments)


def _is_git(run: Invocation, *subcommands: str) -> bool:
    return run.program == "git" and any(word in subcommands for word in run.arguments[:1])


def _has(run: Invocation, letters: str, *names: str) -> bool:
    """Whether it has one of these options: alone, in a cluster such as -rf, or cut short such as --rec."""
    for word in run.arguments:
        if word == "--":
            break
        if re.fullmatch(r"-[A-Za-z0-9]+", word) and set(word) & set(letters):
            return True
        if word.startswith("--") and any(name.startswith(word.partition("=")[0]) for name in names):
            return True
    return False


def _operands(run: Invocation) -> list[str]:
    return [word for word in run.arguments if not word.startswith("-")]


def _force_pushes(run: Invocation) -> bool:
    """Deleting a remote branch loses commits just as forcing does."""
    if not _is_git(run, "push") or _has(run, "n", "--dry-run"):
        return False
    forced = _has(run, "fd", "--force-with-lease", "--mirror", "--delete", "--prune")
    return forced or any(word.startswith(("+", ":")) for word in run.arguments)


def _deletes_recursively(run: Invocation) -> bool:
    match run.program:
        case "rm" | "unlink" | "shred":
            return run.for_each or _has(run, "rR", "--recursive")
        case "find":
            return "-delete" in run.arguments
        case "rsync":
            return any(word.startswith("--del") for word in run.arguments) and not _has(run, "n", "--dry-run")
        case "rimraf":
            return True
    if _is_git(run, "clean"):
        return not _has(run, "n", "--dry-run")
    return _is_git(run, "rm") and _has(run, "r") and not _has(run, "n", "--cached", "--dry-run")


def _publishes(run: Invocation) -> bool:
    if run.wraps or {"--dry-run", "--help"} & set(run.arguments):
        return False
    phrases = {*zip(run.arguments), *pairwise(run.arguments)}
    return any(tuple(phrase.split()) in phrases for phrase in _PUBLISH.get(run.program.partition("@")[0], ()))


def _operates_stayhand(run: Invocation) -> bool:
    words = run.arguments
    if run.program.partition("@")[0] != "stayhand" or words == [*_operands(run), "--help"]:
        return False
    return words not in ([], ["--version"]) and words[:1] not in _ONLY_LOOKS and words[:2] not in _ONLY_LOOKS_TOO


def _changes_protected(runs: list[Invocation], written: list[str], cwd: str, protected: Protected) -> bool:
    folders = [cwd]  # a `cd` may be in a subshell, or fail, so a path is tried from each
    for run in runs:
        if run.program in ("cd", "pushd"):
            folders += [
                f"{folders[-1]}/{word}" if word[:1] not in "/~$" else word for word in _operands(run)[:1] or "~"
            ]
    named = {*written, *(word for run in runs for word in _may_write(run))}
    removed = {word for run in runs for word in _removes(run)}
    return any(
        any(protected.named_by(word, folder) for word in named)
        or any(protected.named_by(word, folder, or_holds=True) for word in removed)
        for folder in dict.fromkeys(folders[:20])
    )


def _may_write(run: Invocation) -> Iterator[str]:
    only_reads = run.program in _READERS or _is_git(run, *_GIT_READERS)
    only_reads |= run.program == "sed" and not any(re.match(r"-[a-zA-Z]*i|--in", word) for word in run.arguments)
    only_reads |= run.program == "find" and "-delete" not in run.arguments
    if run.program in _COPIERS and (operands := _operands(run)):
        *sources, destination = operands
        yield destination
        yield from (f"{destination}/{source.rpartition('/')[2]}" for source in sources)
    elif not (only_reads or run.wraps):
        yield from (word.partition("=")[2] or word for word in run.arguments)


def _removes(run: Invocation) -> list[str]:
    return {"rm": _operands(run), "rimraf": _operands(run), "mv": _operands(run)[:-1]}.get(run.program, [])
