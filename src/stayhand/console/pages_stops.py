"""Stopping, and the stops and halts in force."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from stayhand.console.access import SignedIn
from stayhand.console.rendering import is_refresh, redirect, render
from stayhand.ledger import registry
from stayhand.model.status import ACTIVE
from stayhand.model.vocabulary import PLAN_TOOL, UNDO_TOOL
from stayhand.oversight.stopping import Due

router = APIRouter()

Field = Annotated[str, Form()]
Scope = Annotated[str | None, Form()]  # a field left empty arrives as None
_RECENT = 500


@router.get("/stops")
def stops(request: Request, person: SignedIn) -> Response:
    # Chosen, never typed: a stop on a misspelt name would stop nothing.
    tenants, most = person.member.tenants, 0 if is_refresh(request) else _RECENT
    recent = person.ledger.read(lambda session: registry.recent_names(session, tenants, most), snapshot=True)
    choices = {
        "gate": {gate for gate, _, _ in recent},
        "tool": {tool for _, tool, _ in recent} - {PLAN_TOOL, UNDO_TOOL},
        "tenant": {tenant for _, _, tenant in recent}.union(tenants or ()),
    }
    switches = person.switches()
    running = [
        card
        for card in person.actions(status=ACTIVE)
        if any(switch.covers(card.gate, card.tool, card.run.tenant, card.run_id) for switch in switches)
    ]
    return render(request, "stops.html", person=person, switches=switches, running=running, choices=choices)


@router.post("/stop")
def stop(
    request: Request,
    person: SignedIn,
    reason: Field = "",
    gate: Scope = None,
    tool: Scope = None,
    tenant: Scope = None,
) -> Response:
    person.stop(reason.strip(), gate=gate, tool=tool, tenant=tenant)
    return redirect(request, "/stops")


@router.post("/resume")
def resume(
    request: Request,
    person: SignedIn,
    gate: Scope = None,
    tool: Scope = None,
    tenant: Scope = None,
    run: Scope = None,
    due: Annotated[Due, Form()] = "ask",
    reset_limits: Annotated[bool, Form()] = False,
) -> Response:
    resumed = person.resume(gate=gate, tool=tool, tenant=tenant, run=run, due=due, reset_limits=reset_limits)
    return redirect(request, "/" if resumed.fell_due else "/stops")
