"""Prometheus metrics: this process's calls, and the queue as the ledger has it."""

import threading
from collections.abc import Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from stayhand.ledger.registry import queue
from stayhand.ledger.store import Ledger
from stayhand.model.errors import LedgerUnavailable
from stayhand.model.instants import SECOND
from stayhand.model.outcome import Outcome

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_ENDING = ("gate", "tool", "status", "code", "tier")


class Families(Collector):
    """A registry takes each name once, so its gates share these."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.ledgers: dict[str, Ledger] = {}
        self.calls = Counter("stayhand_calls", "Calls, by their answer.", (*_ENDING, "repeat"), registry=registry)
        self.releases = Counter("stayhand_releases", "Tries to carry out a delayed call.", _ENDING, registry=registry)
        self.seconds = Histogram(
            "stayhand_duration_seconds",
            "How long each stage took.",
            ("gate", "tool", "stage"),
            registry=registry,
            buckets=_SECONDS,
        )
        registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        labels = ("gate", "status")
        up = GaugeMetricFamily("stayhand_ledger_up", "1 if the ledger could be read.", labels=["gate"])
        depth = GaugeMetricFamily("stayhand_waiting_actions", "Actions that wait.", labels=labels)
        oldest = GaugeMetricFamily("stayhand_oldest_wait_seconds", "The age of the oldest of them.", labels=labels)
        for gate, ledger in list(self.ledgers.items()):
            try:
                waiting = ledger.read(partial(queue, gate=gate))
            except LedgerUnavailable:  # the queue is then unknown, not empty
                waiting = {}
            up.add_metric([gate], bool(waiting))
            for status, (count, age) in waiting.items():
                depth.add_metric([gate, status], count)
                oldest.add_metric([gate, status], age / SECOND)
        yield from (up, depth, oldest)


class GateMetrics:
    def __init__(self, gate: str, families: Families) -> None:
        self._gate, self._families = gate, families

    def record(self, stage: str, tool: str, seconds: float, outcome: Outcome[Any] | None) -> None:
        self._families.seconds.labels(self._gate, tool, stage).observe(seconds)
        ending = (outcome.status, outcome.code or "", outcome.tier or "") if outcome else ("raised", "", "")
        if stage == "call":
            repeat = "true" if outcome and outcome.repeat else "false"
            self._families.calls.labels(self._gate, tool, *ending, repeat).inc()
        elif stage == "release":
            self._families.releases.labels(self._gate, tool, *ending).inc()


_by_registry: "WeakKeyDictionary[CollectorRegistry, Families]" = WeakKeyDictionary()
_registering = threading.Lock()


def for_gate(gate: str, ledger: Ledger, registry: CollectorRegistry | None) -> GateMetrics:
    registry = REGISTRY if registry is None else registry
    with _registering:
        families = _by_registry[registry] = _by_registry.get(registry) or Families(registry)
    families.ledgers[gate] = ledger
    return GateMetrics(gate, families)
