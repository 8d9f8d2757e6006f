"""One action's card, and the answers that a person gives on it."""

import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, Request, Response

from stayhand.console.access import SignedIn
from stayhand.console.rendering import is_refresh, redirect, render
from stayhand.model.errors import BadInput, Error, LedgerUnavailable, NotFound
from stayhand.model.money import exact_amount
from stayhand.model.status import IN_DOUBT
from stayhand.model.text import visible
from stayhand.oversight.card import Card, typed_argument
from stayhand.oversight.delegate import Delegate, NotAllowed

router = APIRouter(prefix="/actions/{action_id}")

Field = Annotated[str, Form()]
_ARGUMENT = "argument:"
_LONGEST_EDITABLE = 50_000
_EDIT_PATIENCE = 3  # seconds


async def _typed_arguments(request: Request) -> dict[str, str]:
    fields = (await request.form()).items()
    typed = {name.removeprefix(_ARGUMENT): str(text) for name, text in fields if name.startswith(_ARGUMENT)}
    return {name: text.replace("\r\n", "\n") for name, text in typed.items()}  # a form sends line ends as CRLF


@router.get("")
def card(request: Request, person: SignedIn, action_id: str, full: bool = False) -> Response:
    look = person.peek if is_refresh(request) else person.show
    return _page(request, person, look(action_id), full=full)


@router.post("/approve")
def approve(request: Request, person: SignedIn, action_id: str, digest: Field = "", top_up: Field = "") -> Response:
    def decide() -> Card:
        return person.approve(action_id, digest=digest, top_up=exact_amount(top_up) if top_up.strip() else None)

    return _answer(request, person, action_id, decide)


@router.post("/reject")
def reject(request: Request, person: SignedIn, action_id: str, reason: Field = "") -> Response:
    return _answer(request, person, action_id, lambda: person.reject(action_id, reason=reason.strip()))


@router.post("/cancel")
def cancel(request: Request, person: SignedIn, action_id: str) -> Response:
    return _answer(request, person, action_id, lambda: person.cancel(action_id))


@router.post("/undo")
def undo(request: Request, person: SignedIn, action_id: str, reason: Field = "") -> Response:
    return _answer(request, person, action_id, lambda: person.undo(action_id, reason=reason.strip()))


@router.post("/resolve")
def resolve(
    request: Request,
    person: SignedIn,
    action_id: str,
    happened: Annotated[Literal["yes", "no"], Form()],
    shown: Field = "",
) -> Response:
    def decide() -> Card:
        return person.resolve(action_id, happened=happened == "yes", about=shown or None)

    return _answer(request, person, action_id, decide)


@router.post("/edit")
def edit(
    request: Request, person: SignedIn, action_id: str, typed: Annotated[dict[str, str], Depends(_typed_arguments)]
) -> Response:
    def decide() -> Card:
        edited = person.edit(action_id, arguments=_changed(person.peek(action_id), typed))
        # A worker makes the new action. If one is alive, that is the card to show next.
        end = time.monotonic() + (0 if person.advice(edited) else _EDIT_PATIENCE)
        while edited.being_edited and time.monotonic() < end:
            time.sleep(0.1)
            edited = person.peek(action_id)
        return person.peek(edited.superseded_by) if edited.superseded_by else edited

    return _answer(request, person, action_id, decide, typed)


def _changed(card: Card, typed: Mapping[str, str]) -> dict[str, Any]:
    """A form sends every field, with hidden characters as the page spelled them."""
    changed, arguments = {}, card.arguments
    for name, before in card.editable.items():
        if name not in typed or (text := typed[name]) == visible(before, keep_lines=True):
            continue
        for character in set(before):
            text = text.replace(visible(character, keep_lines=True), character)
        changed[name] = typed_argument(name, text, arguments[name])
    return changed


def _answer(
    request: Request,
    person: Delegate,
    action_id: str,
    decide: Callable[[], Card],
    typed: Mapping[str, str] | None = None,
) -> Response:
    """On to the resulting card. If it cannot be done, the card as it now stands says why."""
    try:
        return redirect(request, f"/actions/{decide().id}")
    except (NotFound, NotAllowed, LedgerUnavailable):
        raise
    except Error as error:
        status = 400 if isinstance(error, BadInput) else 409
        return _page(request, person, person.peek(action_id), status, problem=str(error), typed=typed)


def _page(
    request: Request,
    person: Delegate,
    card: Card,
    status: int = 200,
    *,
    full: bool = False,
    problem: str = "",
    typed: Mapping[str, str] | None = None,
) -> Response:
    rows = card.rows(full=full)
    editable = {name: text for name, text in card.editable.items() if len(text) <= _LONGEST_EDITABLE}
    return render(
        request,
        "card.html",
        status,
        person=person,
        card=card,
        rows=dict(rows),
        full=full,
        is_cut=not full and rows != card.rows(full=True),
        in_doubt=card.status in IN_DOUBT,
        advice=person.advice(card),
        problem=problem,
        editable={} if person.ineligible(card) else editable,
        cannot_approve=person.cannot_approve(card),
        typed=typed or {},
    )
