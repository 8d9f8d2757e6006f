"""What a check or a scenario found, in plain words."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from stayhand.model.text import visible

Result = Literal["passed", "failed", "not applicable"]


class Finding(NamedTuple):
    name: str
    result: Result
    words: str


class Verdict(NamedTuple):
    """A finding that has yet to be named."""

    result: Result
    words: str


def passed(words: str) -> Verdict:
    return Verdict("passed", words)


def failed(words: str) -> Verdict:
    return Verdict("failed", words)


def not_applicable(words: str) -> Verdict:
    return Verdict("not applicable", words)


@dataclass(frozen=True)
class Report:
    subject: str
    findings: list[Finding]

    @property
    def passed(self) -> list[str]:
        return self._named("passed")

    @property
    def failed(self) -> list[str]:
        return self._named("failed")

    @property
    def not_applicable(self) -> list[str]:
        return self._named("not applicable")

    def __getitem__(self, name: str) -> Finding:
        return {finding.name: finding for finding in self.findings}[name]

    def __str__(self) -> str:
        counts = f"{len(self.passed)} passed, {len(self.failed)} failed, {len(self.not_applicable)} not applicable"
        lines = [f"  {found.result:<14}  {found.name}: {visible(found.words)}" for found in self.findings]
        return "\n".join([f"{self.subject}: {counts}", *lines])

    def _named(self, result: Result) -> list[str]:
        return [finding.name for finding in self.findings if finding.result == result]


class CheckFailed(AssertionError):
    """Something failed, or nothing could be tested."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
