"""Everything that a person does. Access to the ledger is the authority to do it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple, Self, get_args

from stayhand.ledger import actions, history, registry, switches
from stayhand.ledger.session import EVERYTHING, Session
from stayhand.ledger.store import Ledger, Store
from stayhand.model.action import Action, Verdict
from stayhand.model.errors import BadInput, Error, NotFound
from stayhand.model.instants import Clock
from stayhand.model.money import exact_amount
from stayhand.model.status import ACTIVE, ASKING, STATUSES
from stayhand.model.switch import Switch
from stayhand.model.text import did_you_mean, identifier, listed, storable
from stayhand.oversight import approving, endings, erasure, lapses, signals, stopping, undoing, waiting
from stayhand.oversight.audit import Audit
from stayhand.oversight.card import Card
from stayhand.oversight.watching import Watch
from stayhand.oversight.workers import unattended_advice


class RunUndone(NamedTuple):
    undoing: list[Card]
    """Newest first, the order in which a worker takes them back."""
    cancelled: list[Card]
    left: list[tuple[Card, str]]
    """What cannot be taken back, and why."""


class Resumed(NamedTuple):
    lifted: list[Switch]
    fell_due: list[Card]
    remaining: list[Switch]


class Operator:
    """A named person. `via` records which way their decisions came."""

    def __init__(
        self, name: str, *, store: Store | Ledger | None = None, via: str = "python", clock: Clock | None = None
    ) -> None:
        self.name, self._via = identifier(name, "an operator's name").strip(), via
        self.ledger = store if isinstance(store, Ledger) else Ledger(store, clock)
        self.audit = Audit(self.ledger)
        self._tenants: Collection[str] | None = None
        self._watch = Watch(self.ledger)

    def actions(
        self,
        *,
        status: str | Iterable[str] | None = None,
        gate: str | None = None,
        tool: str | None = None,
        tenant: str | None = None,
        account: str | None = None,
        run: str | None = None,
        text: str | None = None,
        before: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[Card]:
        """Newest first. `text` searches what was asked for, and `before` takes the last id of the previous page."""
        statuses = None if status is None else [status] if isinstance(status, str) else list(status)
        for wanted in statuses or ():
            if wanted not in STATUSES:
                raise BadInput(f"there is no status `{wanted}`; {did_you_mean(wanted, STATUSES)}")
        self._catch_up()
        equal = {"gate": gate, "tool": tool, "tenant": tenant, "account": account, "run_id": run}
        if not all(value is None or value.isprintable() for value in (*equal.values(), text, before, after)):
            return []  # no id holds such characters, and a database may refuse them
        most = 2**62 if limit is None else limit
        return self._cards(
            self.ledger.read(
                lambda s: actions.find(
                    s,
                    statuses=statuses,
                    tenants=self._tenants,
                    text=text,
                    before=before,
                    after=after,
                    limit=most,
                    equal=equal,
                ),
                snapshot=run is None,  # a search can take long, and must hold up no other use of the ledger
            )
        )

    def show(self, action_id: str) -> Card:
        """If it waits for an answer, this records that the person has opened it."""
        action = lapses.current(self.ledger, action_id)
        if action.status in ASKING:
            self.ledger.transact(
                None, lambda s: history.note(s, approving.OPENED, {}, action_id=action.id, by=self.name, via=self._via)
            )
        return self._cards([action])[0]

    def peek(self, action_id: str) -> Card:
        """Like `show`, for when no person is reading it."""
        return self._cards([lapses.current(self.ledger, action_id)])[0]

    def timeline(self, run_id: str, *, gate: str | None = None, tenant: str | None = None) -> dict[str, Any]:
        return self.audit.reconstruct(identifier(run_id, "a run's id"), gate=gate, tenant=tenant)

    def approve(self, action_id: str, *, digest: str | None = None, top_up: Decimal | float | None = None) -> Card:
        """Give `digest` to be sure of approving what was shown. `top_up` adds points to the spent budget."""
        points = None if top_up is None else exact_amount(top_up)
        return self._change(action_id, lambda s, a: approving.approve(s, a, self.name, self._via, digest, points))

    def reject(self, action_id: str, *, reason: str | None = None) -> Card:
        """The agent is told the reason."""
        return self._change(action_id, lambda s, a: waiting.reject(s, a, self._verdict(reason), self._via))

    def edit(self, action_id: str, *, arguments: Mapping[str, Any]) -> Card:
        """Change some arguments. A worker makes a new action of them, which goes through the policy again."""
        return self._change(action_id, lambda s, a: approving.request_edit(s, a, arguments, self.name, self._via))

    def cancel(self, action_id: str, *, reason: str | None = None) -> Card:
        return self._change(action_id, lambda s, a: waiting.cancel(s, a, self._verdict(reason), self._via))

    def undo(self, action_id: str, *, reason: str | None = None) -> Card:
        """A worker carries it out; `wait()` on the card gives the result."""
        try:
            return self._change(action_id, lambda s, a: undoing.request_undo(s, a, self._verdict(reason), self._via))
        except undoing.TooLate:
            self.ledger.transact(None, lambda s: undoing.note_too_late(s, action_id, self.name, self._via))
            raise

    def undo_run(
        self, run_id: str, *, gate: str | None = None, tenant: str | None = None, reason: str | None = None
    ) -> RunUndone:
        """Undo a run's actions, newest first, and cancel those that are waiting."""

        def of_run(session: Session) -> list[Action]:
            return list(actions.scan(session, equal={"run_id": run_id, "gate": gate, "tenant": tenant}))

        found = self.ledger.read(of_run)
        if not found:
            raise NotFound(f"there is no run {run_id!r:.60} in this ledger")
        if len(owners := {f"gate {a.call.gate}, tenant {a.call.run.tenant}" for a in found}) > 1:
            raise Error(f"several runs have the id {run_id} ({listed(sorted(owners))}); name the gate and tenant")
        gate, tenant = found[0].call.gate, found[0].call.run.tenant
        report = self.ledger.transact(
            lapses.lock_for(found[0]),
            lambda session: undoing.request_run_undo(session, of_run(session), self._verdict(reason), self._via),
        )
        left = zip(self._cards([action for action, _ in report.left]), [why for _, why in report.left], strict=True)
        return RunUndone(self._cards(report.undoing), self._cards(report.cancelled), list(left))

    def resolve(self, action_id: str, *, happened: bool, about: str | None = None) -> Card:
        """Say whether the run, undo or purge whose outcome is unknown really happened. `about` is the status seen."""
        if not isinstance(happened, bool):
            raise BadInput(f"`happened` must be True or False, not {happened!r:.40}")
        return self._change(action_id, lambda s, a: endings.resolve(s, a, happened, about, self.name, self._via))

    def stop(
        self, reason: str = "", *, gate: str | None = None, tool: str | None = None, tenant: str | None = None
    ) -> list[Card]:
        """Once this returns, nothing that it covers starts anywhere. Gives what was already running."""
        switch = self._switch(gate, tool, tenant, None, reason)
        self.ledger.transact(EVERYTHING, lambda session: switches.engage(session, switch, self._via))
        active = self.ledger.read(lambda session: actions.leased(session, ACTIVE))
        return self._cards([action for action in active if switch.covers_call(action.call)])

    def resume(
        self,
        *,
        gate: str | None = None,
        tool: str | None = None,
        tenant: str | None = None,
        run: str | None = None,
        due: stopping.Due = "ask",
        reset_limits: bool = False,
    ) -> Resumed:
        """Lift the stops and halts that match. `due` says what becomes of actions that fell due meanwhile.

        A limit that caused a halt is still full afterwards, unless `reset_limits`.
        """
        if due not in get_args(stopping.Due):
            raise BadInput(f"`due` must be ask, release or cancel, not {due!r:.40}")
        wanted = self._switch(gate, tool, tenant, run)
        lifted, fell_due, remaining = self.ledger.transact(
            EVERYTHING, lambda session: stopping.resume(session, wanted, due, reset_limits, self.name, self._via)
        )
        return Resumed(lifted, self._cards(fell_due), remaining)

    def switches(self) -> list[Switch]:
        """The stops and halts in force."""
        return self.ledger.read(switches.engaged)

    def advice(self, card: Card) -> str | None:
        """What to run, if the action now waits for a worker and none is alive."""
        return self.ledger.read(lambda session: unattended_advice(session, card.record))

    def erase(self, account: str, *, tenant: str = "default", gate: str | None = None) -> list[str]:
        """Remove an account's personal data from the ledger, for good. Gives the ids of its actions."""
        account, tenant = identifier(account, "an account"), identifier(tenant, "a tenant")
        erased = erasure.erase(self.ledger, gate, tenant, account, self.name, self._via)
        self.ledger.driver.scrub()
        return erased

    def close(self) -> None:
        self.ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _change(self, action_id: str, change: Callable[[Session, Action], Action]) -> Card:
        seen = lapses.current(self.ledger, action_id)
        changed, now = self.ledger.transact(
            lapses.lock_for(seen), lambda s: (change(s, lapses.lapse(s, actions.get_again(s, seen))), s.now)
        )
        signals.announce(action_id if changed.due_at is None else self.ledger.driver.name)
        return self._cards([changed])[0] if changed.is_plan else Card(changed, now, self._watch, [])

    def _catch_up(self) -> None:
        """So that a list shows what has expired or been lost as such, even with no worker alive."""
        for item in self.ledger.read(lambda s: [i for gate in registry.gates(s) for i in lapses.lapsed(s, gate)]):
            lapses.current(self.ledger, item.id)

    def _cards(self, found: list[Action]) -> list[Card]:
        wanted = [step for action in found if action.is_plan for step in action.call.steps]
        steps, now = self.ledger.read(lambda session: (actions.get_many(session, wanted), session.now))
        return [
            Card(a, now, self._watch, [Card(steps[s], now, self._watch) for s in a.call.steps if a.is_plan])
            for a in found
        ]

    def _verdict(self, reason: str | None) -> Verdict:
        return Verdict(self.name, person=True, reason=storable(reason) if reason else None)

    def _switch(
        self, gate: str | None, tool: str | None, tenant: str | None, run: str | None, reason: str = ""
    ) -> Switch:
        named = {"gate": gate, "tool": tool, "tenant": tenant, "run": run}
        fields: dict[str, Any] = {k: identifier(v, f"the {k}") for k, v in named.items() if v is not None}
        return Switch(kind="stop", reason=storable(reason or ""), by=self.name, **fields)
