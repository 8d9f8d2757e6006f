"""The pages that list actions: the queue, the history and a run's timeline."""

from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Form, Request, Response

from stayhand.console import pages_card, pages_stops
from stayhand.console.access import SignedIn
from stayhand.console.rendering import render
from stayhand.ledger import actions
from stayhand.model.status import ACTIVE, IN_DOUBT, STATUSES, Status
from stayhand.oversight.card import Card
from stayhand.oversight.delegate import Delegate
from stayhand.oversight.operator import RunUndone

router = APIRouter(include_in_schema=False)
router.include_router(pages_card.router)
router.include_router(pages_stops.router)

QUICK_SEARCH = 20_000
PAGE_SIZE = 50
_MOST_OF_A_RUN = 200
_QUEUE: dict[str, list[Status]] = {
    "To decide": ["awaiting_approval"],
    "To look into": [*sorted(IN_DOUBT), "undo_failed"],
    "On hold": ["held"],
    "With the customer": ["awaiting_confirmation"],
    "Under way": ["ready", *sorted(ACTIVE)],
}


class Section(NamedTuple):
    title: str
    statuses: list[Status]
    cards: list[Card]
    has_more: bool


@router.get("/")
def queue(request: Request, person: SignedIn) -> Response:
    sections = []
    for title, statuses in _QUEUE.items():
        if newest := person.actions(status=statuses, limit=PAGE_SIZE + 1):
            # Oldest first, so that an arrival does not push the others down.
            sections.append(Section(title, statuses, newest[:PAGE_SIZE][::-1], len(newest) > PAGE_SIZE))
    # Other advice is about one action, and its card gives it.
    advice = {person.advice(card) or "" for section in sections for card in section.cards}
    no_worker = sorted(text for text in advice if "stayhand worker" in text)
    return render(request, "queue.html", person=person, sections=sections, no_worker=no_worker)


@router.get("/history")
def history(
    request: Request, person: SignedIn, q: str = "", status: str = "", before: str = "", deep: bool = False
) -> Response:
    statuses = status.split(",") if status else None
    text, start, horizon = q.strip() or None, before or None, None
    if text and not deep and before.isprintable():  # a search reads every row that it passes over
        horizon = person.ledger.read(lambda session: actions.horizon(session, QUICK_SEARCH, start))
    found = person.actions(text=text, status=statuses, before=start, after=horizon, limit=PAGE_SIZE + 1)
    cards = found[:PAGE_SIZE]
    older = cards[-1].id if len(found) > PAGE_SIZE else None
    filters: dict[str, Any] = {"q": q, "wanted": status, "before": before, "deep": deep, "partial": bool(horizon)}
    return render(request, "history.html", person=person, cards=cards, older=older, statuses=STATUSES, **filters)


@router.get("/run")
def run(request: Request, person: SignedIn, id: str, gate: str, tenant: str) -> Response:
    return _run_page(request, person, id, gate, tenant)


@router.post("/run/undo")
def undo_run(
    request: Request,
    person: SignedIn,
    id: Annotated[str, Form()],
    gate: Annotated[str, Form()],
    tenant: Annotated[str, Form()],
    reason: Annotated[str, Form()] = "",
) -> Response:
    undone = person.undo_run(id, gate=gate, tenant=tenant, reason=reason.strip())
    return _run_page(request, person, id, gate, tenant, undone)


def _run_page(
    request: Request, person: Delegate, run_id: str, gate: str, tenant: str, undone: RunUndone | None = None
) -> Response:
    newest = person.actions(run=run_id, gate=gate, tenant=tenant, limit=_MOST_OF_A_RUN + 1)
    cards = {card.id: card for card in reversed(newest[:_MOST_OF_A_RUN])}
    timeline = person.timeline(run_id, gate=gate, tenant=tenant)["timeline"]
    events = [event for event in timeline if event["action"] is None or event["action"] in cards]
    where = {"id": run_id, "gate": gate, "tenant": tenant}
    advice = sorted(set(filter(None, map(person.advice, cards.values()))))
    return render(
        request,
        "run.html",
        person=person,
        where=where,
        cards=cards,
        events=events,
        undone=undone,
        advice=advice,
        is_cut=len(newest) > _MOST_OF_A_RUN,
    )
