"""An operator whom the console or Slack has authenticated, held to their role and tenants."""

from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

from stayhand.ledger import actions
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.model.action import Action
from stayhand.model.errors import Error, NotFound
from stayhand.model.switch import Switch
from stayhand.model.text import identifier
from stayhand.oversight.approving import latest_policy
from stayhand.oversight.card import Card
from stayhand.oversight.doctor import unseen_names
from stayhand.oversight.eligibility import why_ineligible
from stayhand.oversight.operator import Operator, Resumed, RunUndone

Role = Literal["viewer", "approver", "admin"]
_RANK = {"viewer": 0, "approver": 1, "admin": 2}


class NotAllowed(Error):
    """The person's role or tenants do not cover it."""


class Member(NamedTuple):
    name: str
    role: Role = "viewer"
    tenants: Collection[str] | None = None  # none: every tenant

    def has(self, role: Role) -> bool:
        return _RANK[self.role] >= _RANK[role]

    def reaches(self, tenant: str | None) -> bool:
        return self.tenants is None or tenant in self.tenants


class Delegate(Operator):
    """Viewers look. Approvers also decide, undo, resolve and stop. Only admins resume and erase.

    Another tenant's action looks the same as none.
    """

    def __init__(self, member: Member, *, store: Ledger, via: str) -> None:
        super().__init__(member.name, store=store, via=via)
        self.member, self._tenants = member, member.tenants

    def show(self, action_id: str) -> Card:
        """A viewer cannot answer, so their reading is not recorded."""
        self._require_ours(action_id)
        return super().show(action_id) if self.member.has("approver") else super().peek(action_id)

    def peek(self, action_id: str) -> Card:
        self._require_ours(action_id)
        return super().peek(action_id)

    def ineligible(self, card: Card) -> str | None:
        """Why the policy would refuse this person's approval or edit, to tell them before they try."""
        if card.status != "awaiting_approval":
            return None
        why = why_ineligible(self.ledger.read(lambda s: latest_policy(s, card.gate)), card.record, self.name)
        return why and f"You cannot approve this: {why}."

    def cannot_approve(self, card: Card) -> str | None:
        """What to show in place of Approve."""
        if card.status == "awaiting_approval" and self.name.lower() in map(str.lower, card.approved_by):
            return "You have approved this. It needs someone else too."
        return self.ineligible(card)

    def timeline(self, run_id: str, *, gate: str | None = None, tenant: str | None = None) -> dict[str, Any]:
        """A policy is the whole gate's and may name any tenant, so only those who have them all see it."""
        told = super().timeline(run_id, gate=gate, tenant=self._tenant_of(run_id, gate, tenant))
        return told if self._tenants is None else told | {"policies": {}}

    def undo_run(
        self, run_id: str, *, gate: str | None = None, tenant: str | None = None, reason: str | None = None
    ) -> RunUndone:
        self._require("approver")
        return super().undo_run(run_id, gate=gate, tenant=self._tenant_of(run_id, gate, tenant), reason=reason)

    def stop(
        self, reason: str = "", *, gate: str | None = None, tool: str | None = None, tenant: str | None = None
    ) -> list[Card]:
        """With no tenant named, someone who has only some tenants stops all of theirs."""
        self._require("approver", tenant)
        stop = super().stop
        return [card for each in self._each_tenant(tenant) for card in stop(reason, gate=gate, tool=tool, tenant=each)]

    def doubts(self, gate: str | None, tool: str | None, tenant: str | None) -> list[str]:
        """Why a stop with these names may cover nothing."""
        found = self.ledger.read(lambda session: unseen_names(session, gate, tool, tenant))
        if self._tenants is None:
            return found
        # The names that those suggest may be other tenants'.
        return ["this ledger has seen no call with these names"] if found else []

    def resume(self, *, tenant: str | None = None, **options: Any) -> Resumed:
        self._require("admin", tenant)
        if not self.member.reaches(tenant):
            raise NotAllowed("name one of your tenants to resume")
        resumed = super().resume(tenant=tenant, **options)
        return resumed._replace(remaining=self._visible(resumed.remaining))

    def switches(self) -> list[Switch]:
        return self._visible(super().switches())

    def erase(self, account: str, *, tenant: str = "default", gate: str | None = None) -> list[str]:
        self._require("admin", tenant)
        return super().erase(account, tenant=tenant, gate=gate)

    def _change(self, action_id: str, change: Callable[[Session, Action], Action]) -> Card:
        self._require_ours(action_id)
        self._require("approver")
        return super()._change(action_id, change)

    def _require(self, role: Role, tenant: str | None = None) -> None:
        if not self.member.has(role):
            raise NotAllowed(f"that needs the role {role}, and {self.name} is {self.member.role}")
        if not self._each_tenant(tenant):
            raise NotAllowed(f"{self.name} has no tenants")
        if tenant is not None and not self.member.reaches(tenant):
            raise NotAllowed(f"that is not one of {self.name}'s tenants")

    def _require_ours(self, action_id: str) -> None:
        if not self.member.reaches(self.ledger.read(lambda s: actions.get(s, action_id)).call.run.tenant):
            raise actions.not_found(action_id)

    def _tenant_of(self, run_id: str, gate: str | None, tenant: str | None) -> str | None:
        for what, name in {"a run's id": run_id, "the gate": gate, "the tenant": tenant}.items():
            if name is not None:
                identifier(name, what)
        if self._tenants is None:
            return tenant
        ours = [each for each in self._each_tenant(tenant) if self.actions(run=run_id, gate=gate, tenant=each, limit=1)]
        if not ours:
            raise NotFound(f"there is no run {run_id!r:.60} in this ledger")
        if len(ours) > 1:
            raise Error(f"several of your tenants have a run {run_id}; name the tenant")
        return ours[0]

    def _each_tenant(self, tenant: str | None) -> Collection[str | None]:
        return [tenant] if tenant is not None or self._tenants is None else self._tenants

    def _visible(self, switches: list[Switch]) -> list[Switch]:
        return [switch for switch in switches if switch.tenant is None or self.member.reaches(switch.tenant)]
