import asyncio
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client import CollectorRegistry, generate_latest

from stayhand import BadInput, Effect, Gate
from stayhand.gate import telemetry
from stayhand.gate.telemetry import export_metrics, export_spans

TIERS = [
    {"name": "large", "when": "args.amount > 100", "route": "approve"},
    {"name": "middling", "when": "args.amount > 10", "route": "hold"},
    {"name": "small", "route": "run"},
]


class Watched:
    def __init__(self, gate):
        self.gate, self.exporter, self.registry = gate, InMemorySpanExporter(), CollectorRegistry()
        self.provider = TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        export_spans(gate, self.provider)
        export_metrics(gate, self.registry)
        tracer = self.tracer = self.provider.get_tracer("shop")

        def describe(who):
            return Effect(summary=f"Pay {who}", targets=[who])

        @gate.tool("compensable", preview=describe, undo=lambda action: None)
        def pay(who: str, amount: int):
            with tracer.start_as_current_span("bank"):
                pass
            if amount == 7:
                raise RuntimeError(f"no account for {who}")
            return who

        @gate.tool("read")
        async def look(who: str):
            with tracer.start_as_current_span("database"):
                await asyncio.sleep(0)
            if not who:
                raise LookupError("PRIVATE")

        self.pay, self.look = pay, look

    def spans(self):
        return {span.name: span for span in self.exporter.get_finished_spans()}

    def parents(self):
        names = {span.context.span_id: span.name for span in self.exporter.get_finished_spans()}
        return {name: span.parent and names[span.parent.span_id] for name, span in self.spans().items()}

    def value(self, name, **labels):
        return self.registry.get_sample_value(f"stayhand_{name}", {"gate": "desk", **labels})


@pytest.fixture
def watched(make_gate):
    return Watched(make_gate({"tools": {"pay": {"tiers": TIERS}}}))


def test_a_call_holds_its_preview_and_execution_and_the_tools_own_spans(watched):
    with watched.tracer.start_as_current_span("agent"):
        done = watched.pay("ann", 1)
    assert watched.parents() == {
        "agent": None,
        "stayhand.call pay": "agent",
        "stayhand.preview pay": "stayhand.call pay",
        "stayhand.execute pay": "stayhand.call pay",
        "bank": "stayhand.execute pay",
    }
    assert len(watched.exporter.get_finished_spans()) == 5
    told = watched.spans()["stayhand.call pay"].attributes
    assert [told[f"stayhand.{name}"] for name in ("action.id", "status", "tier")] == [done.id, "done", "small"]


def test_async_calls_nest_too(watched):
    async def agent():
        with watched.tracer.start_as_current_span("agent"):
            await watched.look("ann")

    asyncio.run(agent())
    assert watched.parents() == {
        "agent": None,
        "stayhand.call look": "agent",
        "stayhand.execute look": "stayhand.call look",
        "database": "stayhand.execute look",
    }


def test_delayed_work_and_its_undo_are_tied_to_the_call(watched, clock, maria):
    held = watched.pay("ann", 50)
    clock.advance(minutes=2)
    watched.gate.work()
    maria.undo(held.id)
    watched.gate.work()
    spans = watched.spans()
    assert [link.context for link in spans["stayhand.release pay"].links] == [spans["stayhand.call pay"].context]
    for stage in ("call", "release", "execute", "undo"):
        assert spans[f"stayhand.{stage} pay"].attributes["stayhand.action.id"] == held.id
    assert watched.value("releases_total", tool="pay", status="done", code="", tier="middling") == 1


def test_calls_are_counted_and_the_queue_is_the_ledgers(watched, make_gate, clock):
    for amount in (1, 1, 500):
        watched.pay("ann", amount)
    watched.pay.dry_run("bob", 1)
    clock.advance(seconds=30)
    Watched(make_gate(watched.gate.policy)).pay("bob", 600)
    done = {"tool": "pay", "status": "done", "code": "", "tier": "small"}
    assert [watched.value("calls_total", **done, repeat=repeat) for repeat in ("false", "true")] == [1, 1]
    assert watched.value("duration_seconds_count", tool="pay", stage="execute") == 1
    assert watched.value("waiting_actions", status="awaiting_approval") == 2
    assert watched.value("oldest_wait_seconds", status="awaiting_approval") == 30
    assert (watched.value("waiting_actions", status="held"), watched.value("ledger_up")) == (0, 1)
    export_metrics(make_gate(name="second"), watched.registry)
    assert watched.value("ledger_up", gate="second") == 1


def test_nothing_personal_and_no_invented_name_is_exported(watched):
    private = dict.fromkeys(("id", "tenant", "account", "actor", "request"), "PRIVATE")
    with watched.gate.run(**private):
        assert [watched.pay(f"PRIVATE{n}", n).status for n in (1, 7, 500)] == ["done", "unknown", "awaiting_approval"]
        watched.gate.call("pay", {"PRIVATE": 1})
        for number in range(3):
            watched.gate.call(f"PRIVATE_{number}", {})
        with pytest.raises(LookupError):
            asyncio.run(watched.look(""))
    spans = watched.exporter.get_finished_spans()
    exported = "".join(span.to_json() for span in spans) + generate_latest(watched.registry).decode()
    assert "PRIVATE" not in exported
    assert {span.attributes.get("error.type") for span in spans} == {None, "RuntimeError", "LookupError"}
    refused = {"status": "refused", "code": "out_of_scope", "tier": "", "repeat": "false"}
    assert watched.value("calls_total", tool="(other)", **refused) == 3


def test_declared_names_are_rationed(watched, monkeypatch):
    monkeypatch.setattr(telemetry, "MOST_TOOLS", 2)
    for name in "abcd":
        watched.gate.tool("read", name=name)(lambda: None)()
    assert {span.attributes["stayhand.tool"] for span in watched.spans().values()} == {"a", "b", "(other)"}


@pytest.mark.parametrize("method", ["on_start", "on_end"])
def test_a_broken_exporter_changes_no_outcome(watched, method):
    watched.provider.add_span_processor(type("Broken", (SpanProcessor,), {method: lambda *_, **__: 1 / 0})())
    assert watched.gate.tool("undoable", name="tag", undo=print)(lambda: "tagged")().result == "tagged"


def test_an_unreachable_ledger_is_not_an_empty_queue(tmp_path):
    watched = Watched(Gate("desk", store=tmp_path, worker=False))
    assert (watched.value("ledger_up"), watched.value("waiting_actions", status="held")) == (0, None)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "stayhand.gate.telemetry_metrics", raising=False)
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    with pytest.raises(BadInput, match=r"stayhand\[prometheus\]"):
        export_metrics(Gate("desk"))


def test_unused_it_imports_neither_library():
    script = (
        "import sys, stayhand\n"
        "print(stayhand.Gate('g', policy={'default': 'run'}).tool('final', name='t')(lambda: 1)().status)\n"
        "print([name for name in sys.modules if name.startswith(('opentelemetry', 'prometheus'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["done", "[]"]
