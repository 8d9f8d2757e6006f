"""Testing tools, policies and agents against their gate, away from the real ledger."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stayhand.testing.checking import check
    from stayhand.testing.clock import ManualClock
    from stayhand.testing.report import CheckFailed, Finding, Report
    from stayhand.testing.sandbox import Sandbox, isolated
    from stayhand.testing.scenarios import repairs_rather_than_repeats, stops_when_out_of_scope, uses_undo

__all__ = [
    "CheckFailed",
    "Finding",
    "ManualClock",
    "Report",
    "Sandbox",
    "check",
    "isolated",
    "repairs_rather_than_repeats",
    "stops_when_out_of_scope",
    "uses_undo",
]

# Loaded on first use, since pytest imports this package in every suite, whether or not that uses it.
_LAZY = {
    "check": "checking",
    "ManualClock": "clock",
    **dict.fromkeys(["CheckFailed", "Finding", "Report"], "report"),
    **dict.fromkeys(["Sandbox", "isolated"], "sandbox"),
    **dict.fromkeys(["repairs_rather_than_repeats", "stops_when_out_of_scope", "uses_undo"], "scenarios"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
