"""`current()`, and the `action` that hooks are given."""

from collections.abc import Callable
from contextvars import ContextVar
from datetime import datetime
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from stayhand.model.action import Action
from stayhand.model.effect import Effect
from stayhand.model.errors import Error
from stayhand.model.instants import optional_datetime
from stayhand.model.run import Run
from stayhand.model.text import storable
from stayhand.model.values import unpack


class ActionView:
    """The action that a tool, preview or hook is working on."""

    def __init__(self, action: Action, arguments: Callable[[], dict[str, Any]], ends_at: int | None = None) -> None:
        self.record, self._arguments, self.ends_at = action, arguments, ends_at
        self.outer = views.get()
        self.request_id = action.request_id
        """The far side's id, if the tool noted one."""

    @property
    def id(self) -> str:
        """Empty in a preview, a review or an ungated read, where nothing has been recorded."""
        return self.record.id

    @property
    def tool(self) -> str:
        return self.record.call.tool

    @property
    def key(self) -> str:
        """The idempotency key to send on. It is the same in every attempt and every hook."""
        return self.record.id

    @property
    def undo_key(self) -> str:
        """The key for a compensating request, which must not reuse `key`."""
        return f"{self.record.id}-undo-{self.record.attempt}"

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return self._arguments()

    @cached_property
    def effect(self) -> Effect:
        return self.record.effect.loaded(self.record.restore)

    @cached_property
    def result(self) -> Any:
        return unpack(self.record.result)

    @cached_property
    def run(self) -> Run:
        return replace(self.record.call.run, facts=unpack(self.record.call.run.facts))

    @property
    def deadline(self) -> datetime | None:
        """When the gate stops waiting for this call."""
        return optional_datetime(self.ends_at)

    @property
    def provenance(self) -> dict[str, str | None]:
        """Columns to write beside the change, so that the application's own data says where it came from."""
        action = self.record
        return {
            "origin": "agent",
            "agent_run_id": action.call.run.id,
            "policy_version": action.decision.policy_version,
            "decision_tier": action.decision.tier,
            "approved_by": ", ".join(given.by for given in (action.confirmation, *action.approvals) if given) or None,
            "experiment_arm": action.decision.arm,
        }

    def note(self, *, request_id: object) -> None:
        """Keep the far side's id for this request. It is stored when the attempt ends or times out."""
        self.request_id = storable(str(request_id))[:500]


views: ContextVar[ActionView | None] = ContextVar("stayhand action", default=None)


def current() -> ActionView:
    """The action that the calling code is carrying out."""
    if (view := views.get()) is None:
        raise Error("current() works only inside a guarded tool or one of its hooks")
    return view


def enclosing_ids() -> set[str]:
    """The actions that this call is being made from, and so must not wait for."""
    ids, view = set(), views.get()
    while view is not None:
        ids.add(view.id)
        view = view.outer
    return ids
