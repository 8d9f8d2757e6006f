"""OpenTelemetry spans."""

from contextlib import AbstractContextManager
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Link, Span, SpanContext, StatusCode, TracerProvider

from stayhand.model.outcome import Outcome
from stayhand.model.status import WAITING

_MOST_REMEMBERED = 10_000


class Spans:
    def __init__(self, gate: str, provider: TracerProvider | None) -> None:
        self._gate, self._tracer = gate, trace.get_tracer("stayhand", tracer_provider=provider)
        self._waiting: dict[str, SpanContext] = {}  # the calls that delayed work in this process links back to

    def begin(self, stage: str, tool: str, action_id: str) -> Span:
        attributes = {"stayhand.gate": self._gate, "stayhand.tool": tool}
        attributes |= {"stayhand.action.id": action_id} if action_id else {}
        origin = self._waiting.get(action_id) if stage == "release" else None
        links = [Link(origin)] if origin else []
        return self._tracer.start_span(f"stayhand.{stage} {tool}", attributes=attributes, links=links)

    def inside(self, span: Span) -> AbstractContextManager[Span]:
        # An exception's text and traceback may quote arguments.
        return trace.use_span(span, record_exception=False, set_status_on_exception=False)

    def end(self, span: Span, outcome: Outcome[Any] | None, error: BaseException | None) -> None:
        if outcome is not None:
            told = {name: getattr(outcome, name) for name in ("status", "code", "tier", "route", "kind", "repeat")}
            told["action.id"] = outcome.id
            span.set_attributes({f"stayhand.{name}": value for name, value in told.items() if value})
            self._remember(outcome, span)
        if error is not None:
            span.set_attribute("error.type", type(error).__name__)
        # A refusal is the gate working, not an error.
        if error is not None or (outcome is not None and outcome.status in ("failed", "unknown")):
            span.set_status(StatusCode.ERROR)
        span.end()

    def _remember(self, outcome: Outcome[Any], span: Span) -> None:
        if len(self._waiting) > _MOST_REMEMBERED:  # those that another process released, or nobody did
            self._waiting = {}
        if outcome.status in WAITING:
            self._waiting.setdefault(outcome.id, span.get_span_context())
        else:
            self._waiting.pop(outcome.id, None)
