"""Recorded runs, and the policy and facts that each is replayed under."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from stayhand.documents.source import Source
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
    policy_at, facts_at = cache(load_policy), cache(read_facts)
    by_suite, loaded = policy.is_dir(), []
    for file in files:
        runs = list(read_runs(file))
        if not runs:
            raise BadInput(f"{file}: there are no runs in it")
        facts_path = _find_facts(facts, file) if facts else None
        for run in runs:
            suite = run.suite or (file.absolute().parent.name if by_suite else policy.stem)
            path = policy / f"{Path(suite).name}.yaml" if by_suite else policy
            known = facts_at(facts_path) if facts_path else {}
            loaded.append((run, Setting(suite, policy_at(path), path, known, facts_path)))
    return loaded


def read_runs(path: Path) -> Iterator[RecordedRun]:
    for number, line in enumerate(_read_text(path, "runs").split("\n"), 1):
        if not line.strip():
            continue
        data = _parse(line, path, number, "; each run must be one whole JSON object, on a line of its own")
        try:
            run = msgspec.convert(data, RecordedRun)
            run.run = f"{path.name}:{number}" if run.run in (None, "") else run.run
            identifier(run.run, "`run`")
            if run.account is not None:
                identifier(run.account, "`customer`")
        except (msgspec.ValidationError, BadInput) as error:
            raise BadInput(f"{path}:{number}: not a recorded run: {error}") from None
        yield run


def read_facts(path: Path) -> dict[str, Any]:
    if path.suffix.lower() in (".yaml", ".yml"):
        return Source(path, "facts file").data
    facts = _parse(_read_text(path, "facts"), path, 1)
    if not isinstance(facts, dict):
        raise BadInput(f'{path}:1: the facts must be one JSON object, as in {{"payees": []}}')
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
