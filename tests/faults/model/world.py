"""A far side that keeps its own books, and the tools that reach it. It is naive: it would do anything twice."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from stayhand import Effect, Money, NotDone, current

FAULTS = ["fails cleanly", "raises before", "raises after", "dies before", "dies after"]


class Deed(NamedTuple):
    """What one call asks for."""

    tenant: str
    run: str
    tool: str
    target: str
    amount: int = 0
    note: str = ""

    @classmethod
    def of(cls, run, tool, arguments):
        return cls(run.tenant, run.id, tool, **arguments)

    @property
    def arguments(self):
        return {"target": self.target, "amount": self.amount, "note": self.note}

    @property
    def place(self):
        return self.tenant, self.target


class Entry(NamedTuple):
    deed: Deed
    at: datetime


class World:
    def __init__(self, clock, witness):
        self._clock, self._witness = clock, witness
        self.books = {"do": {}, "undo": {}, "purge": {}}
        self.documents = defaultdict(lambda: "live")
        self.faults = []  # what befalls each of the next attempts

    def stands(self, action_id):
        return action_id in self.books["do"] and action_id not in self.books["undo"]

    def equip(self, gate, life):
        def hook(phase):
            return lambda action: self._attempt(phase, action, life)

        def declare(name, kind, effect, **options):
            def tool(target: str, amount: int, note: str) -> None:
                self._attempt("do", current(), life)

            gate.tool(kind, name=name, preview=effect, **options)(tool)

        def costs(target, amount):
            return Effect(targets=[target], amount=Money(amount, "GBP"))

        def changes(target):
            return Effect(targets=[target], restore=self.documents[current().run.tenant, target])

        declare("pay", "final", costs, key=["target"], check=lambda action: action.id in self.books["do"])
        declare("mail", "final", lambda target: Effect(recipients=[target]))
        declare("book", "compensable", costs, undo=hook("undo"))
        declare("delete", "undoable", changes, undo=hook("undo"), purge=hook("purge"))
        declare("restore", "undoable", changes, undo=hook("undo"))

    def _attempt(self, phase, action, life):
        deed = Deed.of(action.run, action.tool, action.arguments)
        self._witness(phase, action.id, deed)
        fault = self.faults.pop(0) if self.faults else None
        if fault == "fails cleanly" or self.documents.get(deed.place) == "gone":
            raise NotDone("declined")
        _befall(fault, "before", life)
        self.books[phase][action.id] = Entry(deed, self._clock())
        if deed.tool in ("delete", "restore"):
            done = "trashed" if deed.tool == "delete" else "live"
            self.documents[deed.place] = {"do": done, "undo": action.effect.restore, "purge": "gone"}[phase]
        _befall(fault, "after", life)


def _befall(fault, moment, life):
    if fault == f"raises {moment}":
        raise ConnectionError("the line dropped")
    if fault == f"dies {moment}":
        life.die(f"{moment} an effect")
