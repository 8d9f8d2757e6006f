"""Is the human step working? A report on a ledger: findings in plain words, then the figures behind them."""

from collections.abc import Callable

from msgspec.structs import replace

from stayhand.evidence.report import approvals, attribution, delay, drift, experiment, growth, mistakes, stages, volume
from stayhand.evidence.report.shape import LEVELS, Report, Section, too_little
from stayhand.evidence.report.source import Source
from stayhand.ledger.store import Ledger
from stayhand.ledger.tallies import Progress, Scope
from stayhand.model.instants import to_datetime
from stayhand.model.text import listed

Builder = Callable[[Source], Section | None]

BUILDERS: list[Builder] = [
    volume.section,
    approvals.section,
    delay.section,
    drift.section,
    mistakes.section,
    growth.section,
    attribution.section,
    stages.section,
    experiment.section,
]
"""In the order shown. Tables with no rows, and sections with nothing in them, are left out."""


__all__ = ["BUILDERS", "Report", "Scope", "build"]


def build(ledger: Ledger, scope: Scope | None = None, progress: Progress = lambda done: None) -> Report:
    """From one snapshot of the ledger. It writes nothing, and holds up no call."""
    return ledger.read(lambda session: _report(Source(session, scope or Scope(), progress)), snapshot=True)


def _report(source: Source) -> Report:
    built = [section for builder in BUILDERS if (section := builder(source))]
    findings = [finding for section in built for finding in section.findings]
    if not source.actions:
        findings.append(too_little("The agent made no recorded call in this period."))
    findings.sort(key=lambda finding: list(LEVELS).index(finding.level))
    sections = [replace(s, findings=[], tables=[table for table in s.tables if table.rows]) for s in built]
    scope = source.scope
    since, until = (None if at is None else to_datetime(at).isoformat() for at in (scope.since, scope.until))
    days = source.days if source.actions else 0
    shown = [section for section in sections if section.tables or section.charts]
    return Report(_covers(source), since, until, source.actions, days, findings, shown)


def _covers(source: Source) -> str:
    scope, words = source.scope, f"{source.actions:,} action{'' if source.actions == 1 else 's'}"
    if source.first_at is not None and source.last_at is not None:
        first, last = (to_datetime(at).date() for at in (source.first_at, source.last_at))
        words += f" on {first} (UTC)" if first == last else f" from {first} to {last} (UTC)"
    tenants = None if scope.tenants is None else listed(sorted(scope.tenants)) or "none"
    filters = {"gate": scope.gate, "tool": scope.tool, "tenant": tenants, "policy": listed(source.policy_versions())}
    return "; ".join([words, *(f"{what} {name}" for what, name in filters.items() if name)])
