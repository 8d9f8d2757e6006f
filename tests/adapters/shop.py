"""The application under every framework. Effects go to a file, so that they are seen across processes."""

from pathlib import Path

from stayhand import Effect, Gate, Money, Operator, Pause

POLICY = {
    "currency": "GBP",
    "tools": {
        "refund": {
            "tiers": [
                {"name": "large", "when": "effect.worth > 20", "route": "approve"},
                {"name": "small", "route": "run"},
            ]
        },
        "send_email": {"route": "run"},
        "sign": {"route": "run"},
        "tag": {"kind": "final", "route": "run"},
        "delegate": {"kind": "read"},
        "Agent": {"kind": "read"},
    },
}

_effects = None


def happened(line):
    with _effects.open("a") as file:
        file.write(line + "\n")


def wipe(disk: str, force: bool = False) -> str:
    """Nobody declares this one."""
    happened(f"wipe {disk} {force}")
    return "wiped"


def tag(order: str) -> str:
    """Only the policy declares this one."""
    happened(f"tag {order}")
    if order == "broken":
        raise RuntimeError("the line went dead")
    return "tagged"


class Shop:
    def __init__(self, folder, policy=POLICY):
        global _effects
        self.folder = Path(folder)
        _effects = self._effects = self.folder / "effects"
        _effects.touch()
        self.gate = gate = Gate("shop", policy=policy, store=self.folder / "ledger.db", worker=False)
        self.maria = Operator("maria", store=gate.ledger)

        def describe(order: str, amount: int) -> Effect:
            return Effect(targets=[order], amount=Money(amount, "GBP"), facts={"risk": "a private fact"})

        @gate.tool("final", preview=describe)
        def refund(order: str, amount: int, note: str = "") -> str:
            """Refund an order."""
            happened(f"refund {order} {amount}")
            return f"re_{order}"

        @gate.tool("final", repeatable=True)
        def send_email(to: str) -> str:
            """Only the call id keeps a resume from sending it again."""
            happened(f"email {to}")
            return "sent"

        @gate.tool("read", preview=lambda order: Effect(tenant="other" if order == "theirs" else None))
        async def look_up(order: str) -> str:
            """Look an order up."""
            return f"{order} is paid"

        @gate.tool("final")
        async def sign(order: str) -> str:
            """Pauses itself until there is a pen."""
            if not (self.folder / "pen").exists():
                raise Pause
            happened(f"sign {order}")
            return "signed"

        self.tools = [*gate.agent_tools(), wipe, tag]

    @property
    def effects(self):
        return self._effects.read_text().splitlines()

    @property
    def waiting(self):
        """By order, or else by tool."""
        return {card.arguments.get("order", card.tool): card for card in self.maria.actions(status="awaiting_approval")}

    def run(self):
        return self.gate.run(id="ticket-1")
