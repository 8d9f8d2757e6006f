"""CEL expressions: compiled once, and given only the data that they name."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from stayhand.model.errors import PolicyError
from stayhand.model.run import Run
from stayhand.model.text import did_you_mean, shorten
from stayhand.model.values import for_rules
from stayhand.policy.engine import cel
from stayhand.policy.hosts import hosts

MAX_LENGTH = 4000
MAX_NESTING = 32

FIELDS = {
    "run": "id tenant account actor roles acts_as surface grant request known facts".split(),  # noqa: SIM905
    "effect": (  # noqa: SIM905
        "targets tenant account count amount currency worth recipients links strangers affected summary "
        "changes details effective_at facts uncertain reason_code justification contact"
    ).split(),
}

_OUR_FUNCTIONS: dict[str, Callable[..., Any]] = {"hosts": hosts, "lower": str.lower, "sum": sum, "json": json.loads}
_CEL_NAMES = (  # noqa: SIM905
    "size contains startsWith endsWith matches string int uint double bool bytes dyn type timestamp duration "
    "getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek getHours getMinutes getSeconds "
    "getMilliseconds list map null_type"
).split()
_PATH = re.compile(r"(?<![\w.])\.?(args|effect|facts|run|preview|result|now)\b((?:\.[A-Za-z_]\w*\b(?!\s*\())*)")
_STRING = re.compile(r"""(?<![rR])"(?:[^"\\]|\\.)*"|(?<![rR])'(?:[^'\\]|\\.)*'""")
_LOOP_NAME = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|map|filter)\s*\(\s*(\w+)")

Paths = dict[str, "Paths | None"]
"""A tree of the fields that expressions name. `None` stands for everything below."""


class MissingValue(PolicyError):
    """An expression names something that is not there."""

    def __init__(self, source: str, name: str) -> None:
        super().__init__(f"`{shorten(source, 200)}` needs `{name}`, which this call does not have")
        self.name = name


class Expression:
    def __init__(self, source: str, variables: Iterable[str] | None = None) -> None:
        self.source = source
        self._program = _compile(source)
        self.paths = _paths(source)
        self.functions = {name for name in self._program.functions() if name in _OUR_FUNCTIONS}
        if variables is not None:
            self._check_names(list(variables))

    def names(self, *prefix: str) -> list[str]:
        """The fields that it reads directly under `prefix`."""
        depth = len(prefix)
        paths = _paths(_STRING.sub("", self.source))
        return [path[depth] for path in paths if path[:depth] == prefix and len(path) > depth]

    def uses(self, variable: str) -> bool:
        return variable in self._program.variables() and variable not in _LOOP_NAME.findall(self.source)

    def unless_absent(self, context: Any, arguments: Mapping[str, Any], instead: Any = None) -> Any:
        """Its value, or `instead` if it needs an argument that the call left out."""
        try:
            return self.evaluate(context)
        except MissingValue as missing:
            if missing.name in self.names("args") and missing.name not in arguments:
                return instead
            raise

    def evaluate(self, context: Any) -> Any:
        try:
            return self._program.execute(context)
        except KeyError as error:
            raise MissingValue(self.source, str(error.args[0])) from None
        except Exception as error:
            problem = str(error).partition(". CEL does not")[0]
            if "overload" in problem or "Unsupported" in problem or "Undefined variable or function" in problem:
                problem = "a value is null or of the wrong type (in arithmetic, write 2.0 beside a decimal)"
            raise PolicyError(f"`{shorten(self.source, 200)}` failed: {shorten(problem, 200)}") from None

    def holds(self, context: Any) -> bool:
        answer = self.evaluate(context)
        if not isinstance(answer, bool):
            found = "null" if answer is None else f"a {type(answer).__name__}"
            raise PolicyError(f"`{shorten(self.source, 200)}` gave {found}, not true or false")
        return answer

    def _check_names(self, variables: list[str]) -> None:
        allowed = {*variables, *_CEL_NAMES, *_LOOP_NAME.findall(self.source)}
        for name in self._program.variables():
            if name not in allowed and not name.startswith("@"):
                raise PolicyError(f"`{name}` is not known here; {did_you_mean(name, variables)}")
        functions = [*_OUR_FUNCTIONS, *_CEL_NAMES]
        for name in self._program.functions():
            if name[0].isalpha() and name not in functions:
                raise PolicyError(f"there is no function `{name}`; {did_you_mean(name, functions)}")
        for root, fields in FIELDS.items():
            for name in self.names(root):
                if name not in fields:
                    raise PolicyError(f"`{root}` has no `{name}`; {did_you_mean(name, fields)}")


class Inputs:
    """What a set of expressions reads. Handing CEL a value costs time, so it gets no others."""

    def __init__(self, expressions: Iterable[Expression]) -> None:
        self.paths: Paths = {}
        self._functions: dict[str, Callable[..., Any]] = {}
        for expression in expressions:
            self._functions |= {name: _OUR_FUNCTIONS[name] for name in expression.functions}
            for path in expression.paths:
                _graft(self.paths, path)

    def context(self, run: Run, **packed: Any) -> Any:
        if "run" in self.paths:
            packed["run"] = _run_fields(run)
        try:
            return cel().Context(_project(packed, self.paths), self._functions)
        except (ValueError, TypeError, OverflowError) as error:
            raise PolicyError(f"a value cannot be used in a rule: {shorten(str(error), 200)}") from None


@lru_cache(maxsize=4096)
def _compile(source: str) -> Any:
    depth = deepest = 0
    for character in _STRING.sub("", source[:MAX_LENGTH]):
        depth += (character in "([{") - (character in ")]}")
        deepest = max(deepest, depth)
    if len(source) > MAX_LENGTH or deepest > MAX_NESTING:
        raise PolicyError(
            f"an expression may be {MAX_LENGTH:,} characters long and {MAX_NESTING} brackets deep; split it into tiers"
        )
    try:
        return cel().compile(source)
    except ValueError as error:
        column = re.search(r"<input>:\d+:(\d+)", str(error))
        where = f" at character {column[1]}" if column else ""
        raise PolicyError(
            f"`{shorten(source, 200)}` is not valid CEL{where}; write && || ! and == for and, or, not and "
            "equals, and put text in straight quotes"
        ) from None


def _paths(source: str) -> list[tuple[str, ...]]:
    """A path that is cut short stands for everything below it."""
    return [(root, *rest.split(".")[1:MAX_NESTING]) for root, rest in _PATH.findall(source)]


def _graft(tree: Paths, path: tuple[str, ...]) -> None:
    if len(path) == 1:
        tree[path[0]] = None
    elif (branch := tree.setdefault(path[0], {})) is not None:
        _graft(branch, path[1:])


def _project(packed: Any, paths: Paths | None) -> Any:
    if paths is None or not isinstance(packed, Mapping) or "$" in packed:
        return for_rules(packed)
    return {name: _project(packed[name], below) for name, below in paths.items() if name in packed}


def _run_fields(run: Run) -> dict[str, Any]:
    grant = run.grant
    return {
        "id": run.id,
        "tenant": run.tenant,
        "account": run.account,
        "actor": run.actor,
        "roles": run.roles,
        "acts_as": run.acts_as,
        "surface": run.surface,
        "grant": grant and {"ticket": grant.ticket, "by": grant.by, "until": grant.until},
        "request": run.request or "",
        "known": run.known,
        "facts": run.facts,
    }
