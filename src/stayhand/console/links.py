"""The affected party's pages, reached by an emailed link. Holding the link is their authority.

Mail scanners fetch links, so only a POST decides anything. The pages show the effect and nothing else: the
core's own messages name approvers and other actions, so none of them is passed on.
"""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from stayhand.console.rendering import render
from stayhand.ledger import actions, tokens
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.model.action import AFFECTED_PARTY, Action, Verdict
from stayhand.oversight import confirming, lapses, undoing
from stayhand.oversight.card import Card

router = APIRouter(include_in_schema=False)

Purpose = Literal["confirm", "undo"]
_THEIR_ROWS = ("Amount", "Reaches", "Changes", "Takes effect")


@router.api_route("/confirm/{token}", methods=["GET", "HEAD"])
def confirm_page(request: Request, token: str) -> Response:
    return _ask(request, "confirm", token)


@router.post("/confirm/{token}")
def confirm(request: Request, token: str, answer: Annotated[Literal["confirm", "decline"], Form()]) -> Response:
    decide = confirming.confirm if answer == "confirm" else confirming.decline
    return _use(request, "confirm", token, lambda session, action: decide(session, action, "link"))


@router.api_route("/undo/{token}", methods=["GET", "HEAD"])
def undo_page(request: Request, token: str) -> Response:
    return _ask(request, "undo", token)


@router.post("/undo/{token}")
def undo(request: Request, token: str) -> Response:
    verdict = Verdict(AFFECTED_PARTY, person=True)
    return _use(request, "undo", token, lambda session, action: undoing.request_undo(session, action, verdict, "link"))


def _ask(request: Request, purpose: Purpose, secret: str, closed_status: int = 200) -> Response:
    ledger: Ledger = request.app.state.ledger
    if (action := _action_of(ledger, purpose, secret)) is None:
        return render(request, "link.html", 404, stage="gone", purpose=purpose)
    if ledger.read(lambda session: _is_open(session, purpose, action)):
        return _page(request, purpose, "open", action)
    return _page(request, purpose, "closed", action, closed_status)


def _use(request: Request, purpose: Purpose, secret: str, decide: Callable[[Session, Action], Action]) -> Response:
    ledger: Ledger = request.app.state.ledger

    def spend(session: Session) -> Action | None:
        if (token := tokens.find(session, purpose, secret)) is None:
            return None
        action = lapses.fresh(session, token.subject)
        if not (_is_open(session, purpose, action) and tokens.revoke(session, token)):
            return None
        tokens.revoke_all(session, purpose, action.id)  # a mail that was sent twice carried two
        return decide(session, action)

    action = _action_of(ledger, purpose, secret)
    if action and (decided := ledger.transact(lapses.lock_for(action), spend)):
        return _page(request, purpose, "answered", decided)
    return _ask(request, purpose, secret, 409)


def _action_of(ledger: Ledger, purpose: Purpose, secret: str) -> Action | None:
    def find(session: Session) -> tuple[Action | None, int]:
        token = tokens.find(session, purpose, secret)
        return (actions.get(session, token.subject) if token else None), session.now

    action, now = ledger.read(find)
    return None if action is None or action.erased else lapses.up_to_date(ledger, action, now)


def _is_open(session: Session, purpose: Purpose, action: Action) -> bool:
    if purpose == "undo":
        return undoing.obstacle(session, action) is None
    return action.status == "awaiting_confirmation" and "link" in action.decision.confirm


def _page(request: Request, purpose: Purpose, stage: str, action: Action, status: int = 200) -> Response:
    card = Card(action, action.changed_at)
    rows = dict(card.rows(full=True))
    return render(
        request,
        "link.html",
        status,
        purpose=purpose,
        stage=stage,
        state=action.status,
        summary=card.their_summary,
        rows={label: rows[label] for label in _THEIR_ROWS if label in rows},
        consequences=action.effect.consequences,
        reversible=action.call.reversible,
        restores=action.decision.kind == "undoable",
    )
