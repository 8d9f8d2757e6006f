"""The application that is crashed: a gate whose tools act on the bank, and a person who looks after it."""

import time
import uuid
from contextlib import nullcontext, suppress

from stayhand import Effect, Error, Gate, LedgerUnavailable, Money, NotDone, Operator, current
from tests.faults.bank import Entry
from tests.faults.processes import FORK


class World:
    """What outlives a crash: the ledger, the bank's books and the time."""

    def __init__(self, store, bank, *, frozen=True, hold="90s", undo_for="72h", limits=()):
        self.store, self.bank, self.frozen = store, bank, frozen
        self.name = f"desk-{uuid.uuid4().hex[:8]}"
        self._began, self._skipped = time.time(), FORK.RawValue("d")
        self.policy = {
            "currency": "GBP",
            "budget": {"per_run": 1_000_000},
            "approvals": {"per_person_per_day": 1_000_000},
            "limits": list(limits),
            "tools": {
                **{name: {"route": "run"} for name in ("pay", "pay_unchecked", "pay_with_key", "book", "decline")},
                "pay_after_hold": {"route": "hold", "hold": hold},
                "pay_if_approved": {"route": "approve"},
                "delete": {"route": "run", "undo_for": undo_for},
            },
        }

    def now(self):
        return (self._began if self.frozen else time.time()) + self._skipped.value

    def skip(self, seconds):
        self._skipped.value += seconds

    def entries(self):
        return [Entry(*entry) for entry in self.bank.read(self.name)]

    def acknowledged(self):
        """The id and status of each answer that any process was given."""
        return self.bank.read(f"{self.name} answers")


class Desk:
    def __init__(self, world, *, worker=False, around_effect=nullcontext):
        self.world, self._around_effect = world, around_effect
        self.mishaps = {}  # for an item, what the network loses the next time: "request" or "reply"
        self.gate = Gate(world.name, policy=world.policy, store=world.store, clock=world.now, worker=worker)
        self.person = Operator("maria", store=self.gate.ledger)
        self._declare("pay", "final", "pay", check=self._is_booked)
        self._declare("pay_after_hold", "final", "pay", check=self._is_booked)
        self._declare("pay_if_approved", "final", "pay", check=self._is_booked)
        self._declare("pay_unchecked", "final", "pay")
        self._declare("pay_with_key", "final", "pay", idempotent=True)
        self._declare("decline", "final", None, check=self._is_booked)
        self._declare("book", "compensable", "book", check=self._is_booked, undo=self._hook("unbook"))
        self._declare("delete", "undoable", "delete", undo=self._hook("restore"), purge=self._hook("purge"))

    def call(self, tool, item):
        return self.acknowledge(self.gate.call(tool, {"item": item}))

    def ask_person(self, verb, action_id, **options):
        """None if the action was in no state for it."""
        try:
            return self.acknowledge(getattr(self.person, verb)(action_id, **options))
        except LedgerUnavailable:
            raise
        except Error:
            return None

    def acknowledge(self, outcome):
        if outcome.id:
            self.world.bank.post(f"{self.world.name} answers", [outcome.id, outcome.status])
        return outcome

    def cards(self, **filters):
        return self.person.actions(gate=self.world.name, **filters)

    def wait(self, seconds):
        """On a running clock, the policy's waits are short enough to pass by themselves."""
        if self.world.frozen:
            self.world.skip(seconds)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with suppress(LedgerUnavailable):
            self.gate.close()

    def _declare(self, name, kind, verb, **options):
        def preview(item):
            restore = {"item": item} if "undo" in options else None
            return Effect(summary=f"{name} {item}", targets=[item], amount=Money(10, "GBP"), restore=restore)

        @self.gate.tool(kind, name=name, preview=preview, repeatable=False, **options)
        def tool(item: str) -> str:
            if verb is None:
                raise NotDone("the card was declined")
            self._send(Entry(verb, item, current().key), options.get("idempotent", False))
            return f"receipt for {item}"

    def _hook(self, verb):
        return lambda action: self._send(Entry(verb, action.effect.restore["item"], action.key))

    def _send(self, entry, honour_key=False):
        lost = self.mishaps.pop(entry.item, None)
        if lost != "request":
            with self._around_effect():
                self.world.bank.post(self.world.name, entry, honour_key=honour_key)
        if lost:
            raise ConnectionResetError(f"the {lost} was lost")

    def _is_booked(self, action):
        return any(entry.key == action.key for entry in self.world.entries())
