"""CEL expressions: compiled once, and given only the data that they name."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import lru_cache, reduce
from typing import Any

from stayhand.model.errors import PolicyError
from stayhand.model.money import EXACT
from stayhand.model.run import Run
from stayhand.model.text import did_you_mean, shorten
from stayhand.model.values import comparable, for_rules
from stayhand.policy.engine import cel
from stayhand.policy.truths import STRING, strict_form

MAX_LENGTH = 4000
MAX_NESTING = 32

FIELDS = {
    "run": "id tenant account actor roles acts_as surface grant request known facts".split(),  # noqa: SIM905
    "effect": (  # noqa: SIM905
        "targets tenant account count amount currency worth recipients links strangers affected summary "
        "changes details effective_at facts uncertain reason_code justification contact"
    ).split(),
}


def _exact_sum(numbers: list[Any]) -> Any:
    """Added as they print, so that 0.1 and 0.7 make 0.8."""
    total = sum(numbers)
    return comparable(reduce(EXACT.add, map(Decimal, map(repr, numbers)))) if isinstance(total, float) else total


def _hosts(text: Any) -> list[str]:
    from stayhand.policy.hosts import hosts  # its patterns are slow to compile

    return hosts(text)


_OUR_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "hosts": _hosts,
    "lower": str.lower,
    "sum": _exact_sum,
    "json": json.loads,
}
_CEL_NAMES = (  # noqa: SIM905
    "size contains startsWith endsWith matches string int uint double bool bytes dyn type timestamp duration "
    "getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek getHours getMinutes getSeconds "
    "getMilliseconds list map null_type"
).split()
_PATH = re.compile(r"(?<![\w.])\.?(args|effect|facts|run|preview|result|now)\b((?:\.[A-Za-z_]\w*\b(?!\s*\())*)")
_KEY = r"(?:args|effect|facts|run|preview|result)(?:\.[A-Za-z_]\w*)+"
_INDEXED_BY = re.compile(rf"\[({_KEY})\]")
_ASKED_IF_IN = re.compile(rf"(?:^|[(?:,]|&&|\|\|)\s*({_KEY})\s+in\s+\Z")
_END_OF_TERM = re.compile(r"\s*(?:\Z|[)?:,]|&&|\|\|)")
_LOOP_NAME = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|map|filter)\s*\(\s*(\w+)")

Path = tuple[str, ...]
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
        strict = strict_form(source)
        self._strict = None if strict == source else _compile(strict)
        self.paths = _paths(source)
        self.keys = _keys(source)
        self.functions = {name for name in self._program.functions() if name in _OUR_FUNCTIONS}
        if variables is not None:
            self._check_names(list(variables))

    def names(self, *prefix: str) -> list[str]:
        """The fields that it reads directly under `prefix`."""
        depth = len(prefix)
        paths = _paths(STRING.sub("", self.source))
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
            if self._strict is not None:
                self._strict.execute(context)  # only to see it fail: the answer is always that of what was written
            return self._program.execute(context)
        except KeyError as error:
            raise MissingValue(self.source, str(error.args[0])) from None
        except Exception as error:
            problem = str(error).partition(". CEL does not")[0]
            if "overload" in problem or "Unsupported" in problem or "Undefined variable or function" in problem:
                problem = "a value is null or of the wrong type"
                if re.search(r"[-+*/%]", STRING.sub("", self.source)):
                    problem += " (in arithmetic, write 2.0 beside a decimal)"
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
                raise PolicyError(
                    f"`{name}` is not known here; {did_you_mean(name, [*variables, 'true', 'false', 'null'])}"
                )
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
        self._reads: set[tuple[Path, Path | None]] = set()
        self._functions: dict[str, Callable[..., Any]] = {}
        for expression in expressions:
            self._functions |= {name: _OUR_FUNCTIONS[name] for name in expression.functions}
            for path in expression.paths:
                _graft(self.paths, path)
            self._reads.update(zip(expression.paths, expression.keys, strict=True))
        self._looks_up = any(key for _, key in self._reads)

    def context(self, run: Run, **packed: Any) -> Any:
        if "run" in self.paths:
            packed["run"] = _run_fields(run)
        paths = self._narrowed(packed) if self._looks_up else self.paths
        try:
            return cel().Context(_project(packed, paths), self._functions)
        except (ValueError, TypeError, OverflowError) as error:
            raise PolicyError(f"a value cannot be used in a rule: {shorten(str(error), 200)}") from None

    def _narrowed(self, packed: Mapping[str, Any]) -> Paths:
        """Of a map that is only looked up in, as in `run.facts.orders[args.order]`, only that entry is needed."""
        paths: Paths = {}
        for path, key in self._reads:
            name = _text_at(packed, key) if key else None
            _graft(paths, path if name is None else (*path, name))
        return paths


@lru_cache(maxsize=4096)
def _compile(source: str) -> Any:
    if not source.strip():
        raise PolicyError("an expression is empty")
    depth = deepest = 0
    for character in STRING.sub("", source[:MAX_LENGTH]):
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


def _keys(source: str) -> list[Path | None]:
    """For each of `_paths`, where the key comes from, if it is there only to have one key looked up."""
    # A loop's name could hide the variable that the key seems to come from, and a comment could hide an operator.
    plain = "//" not in source and not any(_PATH.fullmatch(name) for name in _LOOP_NAME.findall(source))
    keys: list[Path | None] = []
    for path in _PATH.finditer(source):
        key = _INDEXED_BY.match(source, path.end())
        if not key and _END_OF_TERM.match(source, path.end()):
            key = _ASKED_IF_IN.search(source, 0, path.start())
        keys.append(tuple(key[1].split(".")) if key and plain and path[2].count(".") < MAX_NESTING else None)
    return keys


def _text_at(packed: Any, path: Path) -> str | None:
    for name in path:
        packed = packed.get(name) if isinstance(packed, Mapping) and "$" not in packed else None
    return packed if isinstance(packed, str) else None


def _graft(tree: Paths, path: tuple[str, ...]) -> None:
    if len(path) == 1:
        tree[path[0]] = None
    elif (branch := tree.setdefault(path[0], {})) is not None:
        _graft(branch, path[1:])


def _project(packed: Any, paths: Paths | None) -> Any:
    if type(packed) in (str, bool, int, float):
        return packed
    if paths is None or not (type(packed) is dict or isinstance(packed, Mapping)) or "$" in packed:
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
