"""A gate's side of a drill."""

from stayhand.ledger import health, history
from stayhand.ledger.store import Ledger

SEEN = "drill_seen"


class Witness:
    """Beside each worker: it tells a drill when this process has read its stop."""

    def __init__(self, ledger: Ledger, gate: str, holder: str) -> None:
        self._ledger, self._gate, self._holder = ledger, gate, holder
        self._told: set[str | None] = set()

    def look(self) -> None:
        drills = {s.drill for s in self._ledger.read(health.drill_stops) if s.gate in (None, self._gate)}
        for drill_id in drills - self._told:
            seen = {"drill": drill_id, "holder": self._holder}
            self._ledger.transact(None, lambda session: history.note(session, SEEN, seen))  # noqa: B023
        self._told = drills
