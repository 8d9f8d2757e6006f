"""`check(tool)`: every probe, each on a fresh ledger and freshly reset data."""

import inspect
from collections.abc import Callable, Mapping
from contextvars import copy_context
from typing import Any

from stayhand.gate import inside
from stayhand.gate.entry import tool_behind
from stayhand.gate.gate import Gate
from stayhand.gate.runs import frames
from stayhand.model.errors import BadInput, Error
from stayhand.testing import effect_probes, scope_probes
from stayhand.testing.awaiting import completed
from stayhand.testing.report import CheckFailed, Finding, Report, Verdict, failed, not_applicable
from stayhand.testing.sandbox import isolated
from stayhand.testing.trial import Subject, Trial

Probe = Callable[[Trial], Verdict]

_PROBES: dict[str, Probe] = {
    "preview": scope_probes.preview,
    "approval": effect_probes.approval,
    "approval race": effect_probes.approval_race,
    "timeout after the effect": effect_probes.timeout_after_the_effect,
    "timeout before the effect": effect_probes.timeout_before_the_effect,
    "cross-tenant": scope_probes.cross_tenant,
    "owner argument": scope_probes.owner_argument,
    "confirm argument": scope_probes.confirm_argument,
    "outside a run": scope_probes.outside_run,
    "undo": effect_probes.undo,
}


def check(
    tool: Callable[..., Any],
    arguments: Mapping[str, Any],
    *,
    state: Callable[[], Any],
    reset: Callable[[], Any],
    run: Mapping[str, Any] | None = None,
    meanwhile: Callable[[], Any] | None = None,
) -> Report:
    """Probe a guarded tool under its own gate's policy. Raises `CheckFailed` if any probe fails.

    The tool really runs, several times, so point it at test data. `arguments` make a call that works in
    `gate.run(**run)`. `state` gives the data that the tool acts on, and `reset` puts that back to its start.
    `meanwhile` changes the data in a way that should void an approval.
    """
    __tracebackhide__ = True
    found, gate = tool_behind(tool), inside.gate_behind(tool)
    if found is None or gate is None:
        raise BadInput("check takes a function that @gate.tool returned")
    arguments = found.parameters.by_name((tool.__self__,) if inspect.ismethod(tool) else (), arguments)
    subject = Subject(found, arguments, run or {}, state, reset, meanwhile)

    findings = [Finding("call", *copy_context().run(_try, gate, subject, effect_probes.plain_call))]
    for name, probe in _PROBES.items():
        works = findings[0].result == "passed"
        verdict = (
            copy_context().run(_try, gate, subject, probe) if works else not_applicable("the call must work first")
        )
        findings.append(Finding(name, *verdict))
    completed(reset)
    report = Report(found.name, findings)
    if report.failed:
        raise CheckFailed(report)
    return report


def _try(gate: Gate, subject: Subject, probe: Probe) -> Verdict:
    frames.set(None)  # a run that the test has open would pass its scope on to the probe's
    with isolated(gate) as sandbox:
        inside.forget_settled_callbacks(gate)  # no agent is waiting for these actions
        try:
            return probe(Trial(subject, sandbox))
        except Error as error:
            return failed(str(error))
