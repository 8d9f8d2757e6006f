"""A stop that a person pressed, or a halt that a limit latched."""

from typing import Any, Literal

import msgspec

from stayhand.model.action import Call
from stayhand.model.instants import to_datetime


class Switch(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It covers the calls that match every field that is set."""

    kind: Literal["stop", "halt"]
    gate: str | None = None
    tool: str | None = None
    tenant: str | None = None
    run: str | None = None
    reason: str = ""
    by: str = ""
    at: int = 0
    drill: str | None = None  # the drill that pressed it, and will lift it
    meter: str | None = None  # the one that a halt's limit filled

    def covers(self, gate: str, tool: str, tenant: str, run: str) -> bool:
        return (
            self.gate in (None, gate)
            and self.tool in (None, tool)
            and self.tenant in (None, tenant)
            and self.run in (None, run)
        )

    def covers_call(self, call: Call) -> bool:
        return self.covers(call.gate, call.tool, call.run.tenant, call.run.id)

    def to_dict(self) -> dict[str, Any]:
        fields = ("kind", "gate", "tool", "tenant", "run", "reason", "by")
        return {name: getattr(self, name) for name in fields} | {"at": to_datetime(self.at)}

    @property
    def reach(self) -> str:
        """What it covers, in words."""
        named = {"gate": self.gate, "tool": self.tool, "tenant": self.tenant, "run": self.run}
        return ", ".join(f"{field} {value}" for field, value in named.items() if value) or "everything"
