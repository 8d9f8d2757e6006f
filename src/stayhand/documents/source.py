"""A YAML file or a dict, and where each of its values stands."""

import os
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from stayhand.model.errors import BadInput

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
MOST_PROBLEMS = 20

Place = Sequence[str | int]
Given = str | os.PathLike[str] | Mapping[str, Any]


class Source:
    def __init__(self, given: Given, what: str, error: type[BadInput] = BadInput, *, has_schema: bool = True) -> None:
        self._what, self._error, self._room = what, error, MAX_BYTES
        self._root: Any = None
        self.path = None if isinstance(given, Mapping) else Path(given).expanduser()
        self.name = what if self.path is None else str(self.path)
        loaded = given if self.path is None else self._read(self.path, has_schema)
        if not isinstance(loaded, Mapping):
            found = "is empty; write lines of `key: value`" if loaded is None else "must be lines of `key: value`"
            raise error(f"{self.name}:1: the {what} {found}")
        self.data: dict[str, Any] = self._as_json(loaded, 0)

    def locate(self, place: Place) -> str:
        """`policy.yaml:12: tools.refund.route`. A key that is missing is placed at its parent."""
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step:.100}" for step in place).lstrip(".")
        where = self.name if self._root is None else f"{self.name}:{self._line(place)}"
        return f"{where}: {path}" if path else where

    def error(self, problems: Sequence[tuple[Place, str]]) -> BadInput:
        lines = [f"{self.locate(place)}: {text}" for place, text in problems[:MOST_PROBLEMS]]
        if more := len(problems) - len(lines):
            lines.append(f"{self.name}: and {more:,} more")
        return self._error("\n".join(lines))

    def _line(self, place: Place) -> int:
        node, line = self._root, self._root.start_mark.line
        for step in place:
            if node.id == "mapping":
                found = [(key, value) for key, value in node.value if key.value == str(step)]
            else:
                items = node.value if node.id == "sequence" else []
                found = [(item, item) for index, item in enumerate(items) if index == step]
            if not found:
                break
            line, node = found[-1][0].start_mark.line, found[-1][1]
        return int(line) + 1

    def _read(self, path: Path, has_schema: bool) -> Any:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        from stayhand.documents.composing import DataComposer, LiteralComposer, Misleading

        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise self._error(f"{path}: cannot read the {self._what}: {error.strerror}") from None
        if len(content) > MAX_BYTES:
            raise self._too_large()
        yaml = YAML(typ="safe", pure=True)
        yaml.Composer = LiteralComposer if has_schema else DataComposer
        try:
            self._root = yaml.compose(content)
            if self._root is None:
                return None
            self._measure(self._root, {}, 0)
            return yaml.constructor.construct_document(self._root)
        except RecursionError:
            raise self._too_deep() from None
        except BadInput:
            raise
        except Misleading as error:
            raise self._error(f"{path}:{error.problem_mark.line + 1}: {error.problem}") from None
        except (YAMLError, ValueError, TypeError, AssertionError) as error:  # it asserts the %YAML version
            raise self._error(_syntax_message(path, error, content)) from None

    def _measure(self, node: Any, sizes: dict[int, int], depth: int) -> int:
        """The size with aliases expanded, found without expanding them."""
        if depth > MAX_DEPTH:
            raise self._too_deep()
        if id(node) not in sizes:
            if node.id == "scalar":
                size = len(node.value)
            else:
                children = node.value if node.id == "sequence" else [n for pair in node.value for n in pair]
                size = sum(self._measure(child, sizes, depth + 1) for child in children)
            sizes[id(node)] = size + 1
            if size > MAX_BYTES:
                raise self._too_large()
        return sizes[id(node)]

    def _as_json(self, value: Any, depth: int) -> Any:
        """So that the ledger can keep it."""
        self._room -= len(value) + 1 if isinstance(value, str) else 1
        if self._room < 0:
            raise self._too_large()
        if depth > MAX_DEPTH:
            raise self._too_deep()
        if isinstance(value, Mapping):
            return {self._as_json(str(key), 0): self._as_json(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | set):
            return [self._as_json(item, depth + 1) for item in value]
        if isinstance(value, timedelta):
            return f"{value.total_seconds():f}s"
        return str(value) if isinstance(value, Decimal | date | Path) else value

    def _too_large(self) -> BadInput:
        return self._error(f"{self.name}: the {self._what} is larger than 1 MiB, with aliases expanded")

    def _too_deep(self) -> BadInput:
        return self._error(f"{self.name}: the {self._what} is nested deeper than {MAX_DEPTH} levels")


def _syntax_message(path: Path, error: Exception, content: bytes) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        if hasattr(error, "character"):
            return f"{path}: byte {getattr(error, 'position', 0)} is not text; save the file as UTF-8"
        return f"{path}: not valid YAML: {error}"
    for index, line in enumerate(content.splitlines()[: mark.line + 1]):
        if index >= mark.line - 1 and "\u00a0".encode() in line:  # as pasted from a web page
            return f"{path}:{index + 1}: not valid YAML; replace this line's no-break space with an ordinary one"
    problem = str(getattr(error, "problem", ""))
    context, opened = str(getattr(error, "context", "")), getattr(error, "context_mark", None)
    if "'\\t'" in problem:
        fix = "indent with spaces, not tabs"
    elif "'`'" in problem:
        fix = "remove the backticks, or quote the value"
    elif "single document" in context:
        problem, fix = "a second document starts here", "remove this `---`"
    elif opened and ("flow" in context or "quoted scalar" in context):
        mark = opened  # the parser only notices further down
        fix = "close the bracket or quote that opens on this line, and quote a value that holds , : ? [ ] { or }"
    elif opened and "simple key" in context:
        mark, fix = opened, "write it as `key: value`, with a space after the colon"
    else:
        fix = "check the indentation, and quote a value that holds `: ` or starts with ! * & @ { [ or a quote"
    return f"{path}:{mark.line + 1}: not valid YAML: {problem}; {fix}"
