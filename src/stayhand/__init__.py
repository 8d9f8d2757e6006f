"""stayhand: the layer between an AI agent and the actions it cannot take back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stayhand.model.effect import Consequence, Effect
from stayhand.model.errors import (
    BadInput,
    Blocked,
    Error,
    LedgerUnavailable,
    NotDone,
    NotFound,
    Pause,
    PolicyError,
)
from stayhand.model.money import Money
from stayhand.model.outcome import Outcome
from stayhand.model.run import Grant, Run

if TYPE_CHECKING:
    from stayhand.gate.context import ActionView, current
    from stayhand.gate.gate import Gate
    from stayhand.gate.telemetry import export_metrics, export_spans
    from stayhand.oversight.card import Card
    from stayhand.oversight.operator import Operator

__all__ = [
    "ActionView",
    "BadInput",
    "Blocked",
    "Card",
    "Consequence",
    "Effect",
    "Error",
    "Gate",
    "Grant",
    "LedgerUnavailable",
    "Money",
    "NotDone",
    "NotFound",
    "Operator",
    "Outcome",
    "Pause",
    "PolicyError",
    "Run",
    "current",
    "export_metrics",
    "export_spans",
]

# Loaded on first use, so that a command which needs only one side starts quickly.
_LAZY = {
    "ActionView": "gate.context",
    "current": "gate.context",
    "Gate": "gate.gate",
    "export_metrics": "gate.telemetry",
    "export_spans": "gate.telemetry",
    "Card": "oversight.card",
    "Operator": "oversight.operator",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'stayhand' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"stayhand.{_LAZY[name]}"), name)
        return value
