"""The JSON API: the console's operations, for programs."""

from decimal import Decimal
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from stayhand.console.access import Bearer
from stayhand.model.switch import Switch
from stayhand.oversight.card import Card
from stayhand.oversight.delegate import Delegate, Role
from stayhand.oversight.stopping import Due

DESCRIPTION = "Look at, decide and stop an agent's actions. A token has the role and tenants of its user."

Record = dict[str, Any]


class Body(BaseModel):
    # A misspelt `tenant` must not widen a stop or a resume to everything.
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Problem(Body):
    error: str


class Reason(Body):
    reason: str = Field(default="", max_length=2000)


class Approval(Body):
    digest: str
    """The digest of the action as it was shown, or at least its first 12 characters."""
    top_up: Decimal | None = None
    """Points to add to a spent budget."""


class Edit(Body):
    arguments: Record
    """Those to change, by name."""


class Resolution(Body):
    happened: StrictBool
    about: str | None = None  # the status that was seen


class WhichRun(Body):
    run: str
    gate: str | None = None
    tenant: str | None = None


class RunUndo(WhichRun, Reason):
    pass


class Reach(Body):
    gate: str | None = None
    tool: str | None = None
    tenant: str | None = None


class Stop(Reach, Reason):
    pass


class Resume(Reach):
    run: str | None = None
    due: Due = "ask"
    """What becomes of actions that fell due meanwhile."""
    reset_limits: StrictBool = False


class Search(Reach):
    status: list[str] | None = None
    account: str | None = None
    run: str | None = None
    text: str | None = Field(None, max_length=200)
    before: str | None = None
    """The `before` of the previous page."""
    limit: int = Field(50, ge=1, le=500)


class Me(Body):
    name: str
    role: Role
    tenants: list[str] | None
    """Null: every tenant."""


class Page(Body):
    actions: list[Record]
    before: str | None
    """Null on the last page."""


class Decided(Body):
    action: Record
    advice: str | None
    """What to run, if the action now waits for a worker and none is alive."""


class Left(Body):
    action: Record
    why: str


class RunUndone(Body):
    undoing: list[Record]
    cancelled: list[Record]
    left: list[Left]


class Switches(Body):
    switches: list[Record]


class Stopped(Body):
    running: list[Record]
    """Already running, and not interrupted."""
    warnings: list[str]
    """Why it may have stopped nothing."""


class Resumed(Body):
    lifted: list[Record]
    fell_due: list[Record]
    remaining: list[Record]


router = APIRouter(
    prefix="/api/v1",
    responses={"4XX": {"model": Problem, "description": "Refused"}, 503: {"model": Problem}},
    generate_unique_id_function=lambda route: route.name.removeprefix("api_"),
)


@router.get("/me", summary="The token's user")
def api_me(person: Bearer) -> Me:
    name, role, tenants = person.member
    return Me(name=name, role=role, tenants=None if tenants is None else list(tenants))


@router.get("/actions", summary="List actions, newest first")
def api_actions(person: Bearer, search: Annotated[Search, Query()]) -> Page:
    found = person.actions(**search.model_dump(exclude={"limit"}), limit=search.limit + 1)
    cards = found[: search.limit]
    return Page(actions=_records(cards), before=cards[-1].id if len(found) > search.limit else None)


@router.get("/actions/{action_id}", summary="One action")
def api_action(person: Bearer, action_id: str) -> Record:
    return person.peek(action_id).to_dict()


@router.post("/actions/{action_id}/open", summary="One action, recording that a person began to read it")
def api_open(person: Bearer, action_id: str) -> Record:
    return person.show(action_id).to_dict()


@router.post("/actions/{action_id}/approve", summary="Approve a request")
def api_approve(person: Bearer, action_id: str, body: Approval) -> Decided:
    return _decided(person, person.approve(action_id, digest=body.digest, top_up=body.top_up))


@router.post("/actions/{action_id}/reject", summary="Reject a request; the agent is told the reason")
def api_reject(person: Bearer, action_id: str, body: Reason | None = None) -> Decided:
    return _decided(person, person.reject(action_id, reason=body.reason if body else None))


@router.post("/actions/{action_id}/edit", summary="Replace a request with one that the policy judges again")
def api_edit(person: Bearer, action_id: str, body: Edit) -> Decided:
    return _decided(person, person.edit(action_id, arguments=body.arguments))


@router.post("/actions/{action_id}/cancel", summary="Withdraw what has not run")
def api_cancel(person: Bearer, action_id: str, body: Reason | None = None) -> Decided:
    return _decided(person, person.cancel(action_id, reason=body.reason if body else None))


@router.post("/actions/{action_id}/undo", summary="Have a worker take an action back")
def api_undo(person: Bearer, action_id: str, body: Reason | None = None) -> Decided:
    return _decided(person, person.undo(action_id, reason=body.reason if body else None))


@router.post("/actions/{action_id}/resolve", summary="Settle an unknown outcome")
def api_resolve(person: Bearer, action_id: str, body: Resolution) -> Decided:
    return _decided(person, person.resolve(action_id, happened=body.happened, about=body.about))


# A run's id is any text, slashes included, so it is not part of the path.
@router.get("/runs/timeline", summary="All that happened in a run, in order")
def api_timeline(person: Bearer, which: Annotated[WhichRun, Query()]) -> Record:
    return person.timeline(which.run, gate=which.gate, tenant=which.tenant)


@router.post("/runs/undo", summary="Take back a run, newest first, and cancel what waits")
def api_undo_run(person: Bearer, body: RunUndo) -> RunUndone:
    undoing, cancelled, left = person.undo_run(body.run, gate=body.gate, tenant=body.tenant, reason=body.reason)
    stays = [Left(action=card.to_dict(), why=why) for card, why in left]
    return RunUndone(undoing=_records(undoing), cancelled=_records(cancelled), left=stays)


@router.get("/switches", summary="The stops and halts in force")
def api_switches(person: Bearer) -> Switches:
    return Switches(switches=list(map(Switch.to_dict, person.switches())))


@router.post("/stop", summary="Stop everything, or one gate, tool or tenant")
def api_stop(person: Bearer, body: Stop | None = None) -> Stopped:
    body = body or Stop()
    running = person.stop(**body.model_dump())
    return Stopped(running=_records(running), warnings=person.doubts(body.gate, body.tool, body.tenant))


@router.post("/resume", summary="Lift a stop or a halt")
def api_resume(person: Bearer, body: Resume) -> Resumed:
    lifted, fell_due, remaining = person.resume(**body.model_dump())
    return Resumed(
        lifted=list(map(Switch.to_dict, lifted)),
        fell_due=_records(fell_due),
        remaining=list(map(Switch.to_dict, remaining)),
    )


def _decided(person: Delegate, card: Card) -> Decided:
    return Decided(action=card.to_dict(), advice=person.advice(card))


def _records(cards: list[Card]) -> list[Record]:
    return [card.to_dict() for card in cards]
