"""The commands that a script really runs: those that `sudo`, `xargs`, `bash -c` and the like run for it too."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from stayhand.hook.shell import Unreadable, parse

MOST_DEPTH = 12
MOST_COMMANDS = 5000

_SHELLS = {"bash", "sh", "zsh", "dash", "ksh", "fish", "su"}
_WRAPPERS = {"sudo", "doas", "env", "command", "builtin", "exec", "nohup", "time", "nice", "ionice", "timeout"}
_WRAPPERS |= {
    "coproc",
    "stdbuf",
    "setsid",
    "caffeinate",
    "busybox",
    "xargs",
    "parallel",
    "npx",
    "bunx",
    "uvx",
    "pnpx",
    "corepack",
}
_RUNNERS = {
    "run": {"uv", "poetry", "pipx", "pipenv", "pdm", "hatch", "conda", "mamba", "micromamba", "pixi"},
    "exec": {"npm", "pnpm", "yarn", "bundle", "mise"},
    "dlx": {"pnpm", "yarn"},
}
_FOR_EACH = ("find", "fd", "xargs", "parallel")
_FIND_ACTIONS = {"find": ("-exec", "-execdir", "-ok", "-okdir"), "fd": ("-x", "-X", "--exec", "--exec-batch")}
_PYTHON = re.compile(r"(python|pypy)[\d.]*|py")
_NO_PROGRAM = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?", re.DOTALL)


class Invocation(NamedTuple):
    program: str  # without its folder
    arguments: list[str]
    for_each: bool = False  # it is run over files that something else finds
    wraps: bool = False  # its arguments are another command, which is listed too


class Reading:
    """What a script runs and redirects to. Unless `complete`, it runs more that cannot be told from its text."""

    def __init__(self, script: str) -> None:
        self.invocations: list[Invocation] = []
        self.written: list[str] = []
        self.complete = False
        with suppress(Unreadable):
            self.complete = self._read(script, False, 0)

    def _read(self, text: str, for_each: bool, depth: int) -> bool:
        script = parse(text)
        self.written += script.written
        followed = [self._follow(words, fed, for_each, depth) for words, fed in script.commands]
        return script.whole and all(followed)

    def _follow(self, words: list[str], fed: str | None, for_each: bool, depth: int) -> bool:
        if depth > MOST_DEPTH or len(self.invocations) > MOST_COMMANDS:
            raise Unreadable
        if not words:
            return True
        program, arguments = words[0].rpartition("/")[2], words[1:]
        inner, scripts = list(_inner_commands(program, arguments)), _inner_scripts(program, arguments, fed)
        self.invocations.append(Invocation(program, arguments, for_each, bool(inner or scripts)))
        for_each = for_each or program in _FOR_EACH
        followed = [self._follow(command, fed, for_each, depth + 1) for command in inner]
        followed += [self._read(script, for_each, depth + 1) for script in scripts or ()]
        return all(followed) and scripts is not None and not set(program) & set("$`)")


def _inner_commands(program: str, arguments: list[str]) -> Iterator[list[str]]:
    if program == "command" and {"-v", "-V"} & set(arguments[:1]):
        return
    if program in _WRAPPERS:
        yield from _after_options(arguments)
    elif program == "flock":
        yield from (command for rest in _after_options(arguments) for command in _after_options(rest[1:]))
    elif _PYTHON.fullmatch(program):
        for index, word in enumerate(arguments):
            if module := re.fullmatch(r"-[bBdEIOPqsSuv]*m(.*)", word):
                name, *rest = [module[1], *arguments[index + 1 :]] if module[1] else arguments[index + 1 :] or [""]
                yield [*name.split("."), *rest]
                break
    for index, word in enumerate(arguments):
        if word in _FIND_ACTIONS.get(program, ()):
            yield list(takewhile(lambda word: word not in (";", "+"), arguments[index + 1 :]))
        elif program in _RUNNERS.get(word, ()):
            yield from _after_options(arguments[index + 1 :])
            break


def _after_options(arguments: list[str]) -> Iterator[list[str]]:
    """A word after an option may be that option's value or the program, so both readings are given."""
    for index, word in enumerate(arguments):
        if not _NO_PROGRAM.fullmatch(word):
            before = arguments[index - 1] if index else "--"
            certain = before == "--" or "=" in before or not before.startswith("-")
            if certain or "$" not in word or index == len(arguments) - 1:
                yield arguments[index:]
            if certain:
                return


def _inner_scripts(program: str, arguments: list[str], fed: str | None) -> list[str] | None:
    """None if it runs a script that is piped to it."""
    if program == "eval":
        return [" ".join(arguments)]
    if program == "trap":
        return arguments[:1]
    if program == "env" and "-S" in arguments:
        return [" ".join(arguments[arguments.index("-S") + 1 :])]
    if program == "watch":
        return [" ".join(rest) for rest in _after_options(arguments)]
    if program == "ssh":
        return [" ".join(rest[1:]) or fed or "" for rest in _after_options(arguments)]
    if program not in _SHELLS:
        return []
    for index, word in enumerate(arguments):
        if re.fullmatch(r"-[a-z]*c[a-z]*|--command", word):
            return [script for script in arguments[index + 1 :] if not script.startswith("-")][:1]
    if fed is not None:
        return [fed]
    names_a_file = "-s" not in arguments and any(not word.startswith(("-", "<(")) for word in arguments)
    return [] if names_a_file or {"--version", "--help"} & set(arguments) else None
