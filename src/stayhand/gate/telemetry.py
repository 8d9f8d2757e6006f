"""Spans and metrics. They carry names from code and policy, statuses and action ids, and nothing that a call holds."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial, wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any, Concatenate, Literal, NamedTuple, ParamSpec

from stayhand.gate.steps import Invoke, Sleep, Steps
from stayhand.model.errors import BadInput
from stayhand.model.outcome import Outcome

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider
    from prometheus_client import CollectorRegistry

    from stayhand.gate.core import Core
    from stayhand.gate.gate import Gate
    from stayhand.gate.telemetry_metrics import GateMetrics
    from stayhand.gate.telemetry_spans import Spans

P = ParamSpec("P")
Part = Literal["call", "release", "attempt"]
Work = Steps[Outcome[Any]]

MOST_TOOLS = 500
OTHER_TOOL = "(other)"
_log = logging.getLogger("stayhand")


def export_spans(gate: "Gate", tracer_provider: "TracerProvider | None" = None) -> None:
    """Make OpenTelemetry spans of the gate's work, with this provider or else the global one."""
    _telemetry_of(gate).spans = _exporter("spans", "otel").Spans(gate.name, tracer_provider)


def export_metrics(gate: "Gate", registry: "CollectorRegistry | None" = None) -> None:
    """Keep Prometheus metrics of the gate's work and queue, in this registry or else the default one."""
    _telemetry_of(gate).metrics = _exporter("metrics", "prometheus").for_gate(gate.name, gate.ledger, registry)


def _telemetry_of(gate: "Gate") -> "Telemetry":
    gate._core.telemetry = telemetry = gate._core.telemetry or Telemetry(gate._core)
    return telemetry


def _exporter(module: str, extra: str) -> Any:
    try:
        return import_module(f"stayhand.gate.telemetry_{module}")
    except ImportError as error:
        raise BadInput(f"{module} need an extra: install stayhand[{extra}]") from error


def observed(
    part: Part,
) -> "Callable[[Callable[Concatenate[Core, P], Work]], Callable[Concatenate[Core, P], Work]]":
    """For a function whose second argument is a tool or an action. With no telemetry, its steps are not touched."""

    def decorate(function: "Callable[Concatenate[Core, P], Work]") -> "Callable[Concatenate[Core, P], Work]":
        @wraps(function)
        def steps(core: "Core", /, *args: P.args, **kwargs: P.kwargs) -> Work:
            work = function(core, *args, **kwargs)
            if core.telemetry is None or kwargs.get("dry_run"):
                return work
            return core.telemetry.watch(part, work, args)

        return steps

    return decorate


class Stage(NamedTuple):
    """A timed part of a gate's work."""

    name: str
    tool: str
    began: float
    span: Any


class Telemetry:
    def __init__(self, core: "Core") -> None:
        self._core = core
        self._named: set[str] = set()
        self.spans: Spans | None = None
        self.metrics: GateMetrics | None = None

    def no_such_tool(self, outcome: Outcome[Any]) -> None:
        self._end(self._begin("call", OTHER_TOOL, ""), outcome, None)

    def watch(self, part: Part, work: Work, args: tuple[Any, ...]) -> Work:
        if part == "release":
            tool, action_id = args[0].call.tool, args[0].id
        else:
            tool, action_id = args[0].name, args[3].id if part == "attempt" else ""
        if part == "attempt":  # its one step is the stage
            return (yield from self._follow(work, None, tool, action_id))
        stage = self._begin(part, tool, action_id)
        try:
            outcome = yield from self._follow(work, stage, tool, action_id)
        except BaseException as error:
            self._end(stage, None, error)
            raise
        self._end(stage, outcome, None)
        return outcome

    def _follow(self, work: Work, stage: Stage | None, tool: str, action_id: str) -> Work:
        """Passes on each step, and times those that run one of the tool's functions."""
        resume: Callable[[Any], Invoke | Sleep] = work.send
        value: Any = None
        while True:
            with self._inside(stage):
                try:
                    step = resume(value)
                except StopIteration as finished:
                    return finished.value  # type: ignore[no-any-return]
                inner = self._timed(step, tool, action_id) if isinstance(step, Invoke) else None
            try:
                resume, value, error = work.send, (yield step), None
            except BaseException as raised:  # GeneratorExit too, so that the work is closed
                resume, value, error = work.throw, raised, raised
            if inner:
                self._end(inner, None, error)

    def _timed(self, step: Invoke, name: str, action_id: str) -> Stage | None:
        tool, function = self._core.tools.get(name), step.function
        if tool is None or not isinstance(function, partial):  # a watcher further in has wrapped it already
            return None
        declared = tool.declared
        hooks = {"execute": tool.call, "preview": declared.preview, "undo": declared.undo, "purge": declared.purge}
        # A partial of a partial is flattened, so a hook that is one is known by what it wraps.
        found = [part for part, hook in hooks.items() if function.func in (hook, getattr(hook, "func", None))]
        if not found:
            return None
        stage = self._begin(found[0], name, action_id)

        def call() -> Any:
            with self._inside(stage):
                return function()

        async def call_async() -> Any:
            with self._inside(stage):
                return await function()

        step.function = call_async if step.is_async else call
        return stage

    def _inside(self, stage: Stage | None) -> AbstractContextManager[object]:
        return self.spans.inside(stage.span) if self.spans and stage and stage.span else nullcontext()

    def _begin(self, name: str, tool: str, action_id: str) -> Stage:
        # Some front doors declare a tool for whatever name arrives, so even declared names are rationed.
        if len(self._named) < MOST_TOOLS:
            self._named.add(tool)
        label, span = tool if tool in self._named else OTHER_TOOL, None
        with _harmless():
            span = self.spans and self.spans.begin(name, label, action_id)
        return Stage(name, label, time.perf_counter(), span)

    def _end(self, stage: Stage, outcome: Outcome[Any] | None, error: BaseException | None) -> None:
        with _harmless():
            if self.metrics:
                self.metrics.record(stage.name, stage.tool, time.perf_counter() - stage.began, outcome)
            if self.spans and stage.span:
                self.spans.end(stage.span, outcome, error)


@contextmanager
def _harmless() -> Iterator[None]:
    """A broken exporter must never change what becomes of a call."""
    try:
        yield
    except Exception:
        _log.exception("stayhand: telemetry failed")
