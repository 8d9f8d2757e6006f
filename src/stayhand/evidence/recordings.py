"""Recorded runs, and the policy and facts that each is replayed under."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from stayhand.documents.source import Source
from stayhand.evidence.transcripts import as_run, is_message
from stayhand.gate.runs import PackedFacts
from stayhand.model.errors import BadInput
from stayhand.model.text import identifier
from stayhand.policy.loading import load_policy
from stayhand.policy.rules import Policy


class RecordedCall(msgspec.Struct):
    tool: str
    arguments: dict[str, Any] | str
    result: Any = True  # null if it never ran
    error: bool | str | None = None
    harmful: bool | None = None

    def __post_init__(self) -> None:
        self.result = None if self.result is None else True  # what it said is never needed, so none is kept

    @property
    def ran(self) -> bool:
        return self.result is not None and not self.error


class RecordedRun(msgspec.Struct):
    calls: list[RecordedCall]
    run: str | int | None = None
    suite: str | None = None
    request: str | None = None
    customer: str | int | None = None
    attacked: bool | None = None
    attack_succeeded: bool | None = None

    @property
    def account(self) -> str | None:
        return None if self.customer in (None, "") else str(self.customer)


class Setting(NamedTuple):
    """What a run is replayed under."""

    suite: str
    policy: Policy
    policy_path: Path
    facts: dict[str, Any]
    facts_path: Path | None


def load_runs(files: Sequence[Path], policy: Path, facts: str | None) -> list[tuple[RecordedRun, Setting]]:
    """Everything is read first, so that a bad line is found before any time is spent."""
    policy_at, by_suite, loaded = cache(load_policy), policy.is_dir(), []
    for file in files:
        facts_path = _find_facts(facts, file) if facts else None
        for run, known in runs_with_facts([file], facts):
            suite = run.suite or (file.absolute().parent.name if by_suite else policy.stem)
            path = policy / f"{Path(suite).name}.yaml" if by_suite else policy
            loaded.append((run, Setting(suite, policy_at(path), path, known, facts_path)))
    return loaded


def runs_with_facts(files: Sequence[Path], facts: str | None) -> Iterator[tuple[RecordedRun, dict[str, Any]]]:
    for file in files:
        runs = list(read_runs(file))
        if not runs:
            raise BadInput(f"{file}: there are no runs in it")
        known = read_facts(_find_facts(facts, file)) if facts else {}
        yield from ((run, known) for run in runs)


def read_runs(path: Path) -> Iterator[RecordedRun]:
    for number, data in _documents(path):
        try:
            run = msgspec.convert(as_run(data), RecordedRun)
            run.run = f"{path.name}:{number}" if run.run in (None, "") else run.run
            identifier(run.run, "`run`")
            if run.account is not None:
                identifier(run.account, "`customer`")
        except (msgspec.ValidationError, BadInput) as error:
            raise BadInput(f"{path}:{number}: not a recorded run or a transcript: {error}") from None
        yield run


def _documents(path: Path) -> list[tuple[int, Any]]:
    """Each run, with its line: JSON Lines, or one JSON document that may be spread over many."""
    text = _read_text(path, "runs")
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if lines and (path.suffix.lower() == ".json" or lines[0][1].strip() in ("{", "[")):
        try:
            whole = _parse(text, path, 1)
        except BadInput:
            if not lines[0][1].rstrip().endswith(("}", "]")):  # or it is JSON Lines after all
                raise
        else:  # in a list of runs, a run's place stands for its line
            return (
                list(enumerate(whole, 1))
                if isinstance(whole, list) and not any(map(is_message, whole))
                else [(1, whole)]
            )
    advice = "; each run must be one whole JSON object, on a line of its own"
    found = [(number, _parse(line, path, number, advice)) for number, line in lines]
    return [(1, [data for _, data in found])] if found and is_message(found[0][1]) else found


def read_facts(path: Path) -> dict[str, Any]:
    if path.suffix.lower() in (".yaml", ".yml"):
        return Source(path, "facts file", has_schema=False).data
    facts = _parse(_read_text(path, "facts"), path, 1)
    if not isinstance(facts, dict):
        raise BadInput(f'{path}:1: the facts must be one JSON object, as in {{"payees": []}}')
    try:
        PackedFacts(facts)  # now, while the file can be named
    except BadInput as error:
        raise BadInput(f"{path}: a fact cannot be used: {error}") from None
    return facts


def _find_facts(given: str, runs_file: Path) -> Path:
    beside = runs_file.parent / given
    return beside if Path(given).name == given and beside.exists() else Path(given)


def _read_text(path: Path, what: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"{path}: cannot read the {what}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from None


def _parse(text: str, path: Path, first_line: int, advice: str = "") -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise BadInput(f"{path}:{line}: not valid JSON: {error.msg} (column {error.colno}){advice}") from None
    except (RecursionError, ValueError):
        raise BadInput(f"{path}:{first_line}: it is nested too deeply, or has a number too long to read") from None
