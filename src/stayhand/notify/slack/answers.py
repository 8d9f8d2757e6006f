"""What each click or command does in the ledger, and what the person is shown. Nothing here calls Slack."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress

from stayhand.ledger import posts
from stayhand.ledger.store import Ledger
from stayhand.model.errors import BadInput, Error, LedgerUnavailable, NotFound
from stayhand.model.text import listed, sentence
from stayhand.notify.slack import modals
from stayhand.notify.slack.payloads import Interaction
from stayhand.oversight.card import Card
from stayhand.oversight.delegate import Delegate
from stayhand.oversight.doctor import unseen_names
from stayhand.oversight.people import find_member
from stayhand.settings import Settings

Answer = modals.Modal | str

_STRANGER = "You have no access to stayhand, so nothing was done. An admin can add your Slack member id to `people`."
_NOT_THEIRS = "There is no such action among those that you may see, so nothing was done."
_IN_DOUBT = (
    "stayhand got no clear answer from its ledger, so it cannot say whether this took effect. Trying again is safe."
)
_USAGE = (
    "{0} stop [gate=NAME] [tool=NAME] [tenant=NAME] [reason]: stop everything, or what you name\n"
    "{0} status: what is stopped or halted"
)
_SCOPE = re.compile(r"""(?<!\S)-{0,2}(\w+)=(?:["“]([^"”]*)["”]|(\S*))""")
_log = logging.getLogger("stayhand")


def answer(ledger: Ledger, settings: Settings, asked: Interaction) -> Answer:
    """Never raises: the person is always told something, and never that a thing failed unless it did."""
    try:
        ours = settings.slack is not None and asked.teams == {settings.slack.team_id}
        member = find_member(ledger, settings, slack=asked.user) if ours else None
        if member is None:
            return _STRANGER
        person = Delegate(member, store=ledger, via="slack")
        return _command(person, asked) if asked.kind == "command" else _click(person, asked, settings.public_url)
    except NotFound:
        return _NOT_THEIRS
    except Exception as error:
        if isinstance(error, Error) and not isinstance(error, LedgerUnavailable):
            return sentence(str(error))
        _log.exception("stayhand: a request from Slack was not completed")
        return _IN_DOUBT


def _click(person: Delegate, asked: Interaction, public_url: str | None) -> Answer:
    action_id = asked.action_id
    match asked.kind, asked.verb:
        case "view_submission", "approve":
            return _decide(person, asked, "approved", lambda: person.approve(action_id, digest=asked.digest))
        case "view_submission", "reject":
            return _decide(person, asked, "rejected", lambda: person.reject(action_id, reason=asked.text.strip()))
        case _, "cancel":
            return _decide(person, asked, "cancelled", lambda: person.cancel(action_id))
        case _, "open" | "back":
            # Coming back from the full text must not restart the reading time.
            card = person.show(action_id) if asked.verb == "open" else person.peek(action_id)
            return modals.of_card(card, person.member.has("approver"), person.cannot_approve(card), public_url)
        case _, "page" | "previous_page":
            return modals.full_text(person.peek(action_id), asked.page)
        case _, "ask_reason":
            return modals.rejection(person.peek(action_id))
    raise BadInput("this version of stayhand does not know that button")


def _decide(person: Delegate, asked: Interaction, done: str, decide: Callable[[], Card]) -> str:
    try:
        _once(person.ledger, asked, decide)
    except Error:
        # A second delivery, a second press or a lost commit receipt: what counts is what the ledger holds.
        if not _has_landed(person.peek(asked.action_id), person.name, done):
            raise
    card = person.peek(asked.action_id)
    if not _has_landed(card, person.name, done):
        return f"That was already received. The action is now {card.state}."
    lines = [f"You {done} it: {card.headline}.", f"It is now {card.state}.", person.advice(card)]
    return "\n".join(filter(None, lines))


def _has_landed(card: Card, name: str, done: str) -> bool:
    if done == "approved":
        return name in card.approved_by
    verdict = card.record.verdict
    return card.status == done and verdict is not None and verdict.by == name


def _command(person: Delegate, asked: Interaction) -> str:
    word, *rest = asked.text.split(maxsplit=1) or [""]
    if word.lower() == "status":
        return _in_force(person)
    if word.lower().rstrip("!.,:") != "stop":
        return f"Nothing was stopped. Use:\n{_USAGE.format(asked.verb)}"
    scope, reason = _scope_and_reason("".join(rest))
    running: list[Card] = []
    if not _once(person.ledger, asked, lambda: running.extend(person.stop(reason, **scope))):
        return f"That was already received.\n{_in_force(person)}"
    already = f"Already running: {listed(f'{card.id} ({card.tool})' for card in running)}." if running else ""
    lines = [*_doubts(person, scope), _in_force(person), already, "An admin resumes in the console or the terminal."]
    return "\n".join(filter(None, lines))


def _doubts(person: Delegate, scope: dict[str, str]) -> list[str]:
    doubts = person.ledger.read(lambda s: unseen_names(s, scope.get("gate"), scope.get("tool"), scope.get("tenant")))
    if doubts and person.member.tenants is not None:
        doubts = ["check the names"]  # the suggestions could be other tenants'
    return [f"THIS MAY HAVE STOPPED NOTHING: {doubt}" for doubt in doubts]


def _scope_and_reason(text: str) -> tuple[dict[str, str], str]:
    """A word that is not understood joins the reason, so a slip stops more and never less."""
    scope = {}

    def take(match: re.Match[str]) -> str:
        field, value = match[1].lower(), match[2] or match[3]
        if field not in ("gate", "tool", "tenant") or not value:
            return match[0]
        if field in scope:
            raise BadInput(f"nothing was stopped: name one {field} at a time, or none to stop everything")
        scope[field] = value
        return ""

    return scope, " ".join(_SCOPE.sub(take, text).split())


def _in_force(person: Delegate) -> str:
    words = {"stop": "Stopped", "halt": "Halted"}
    lines = [f"{words[s.kind]}: {s.reach}" + (f" (by {s.by})" if s.by else "") for s in person.switches()]
    return "\n".join(reversed(lines)) or "Nothing is stopped."


def _once(ledger: Ledger, asked: Interaction, act: Callable[[], object]) -> bool:
    """False for a replay, which could otherwise act again after a resume. The ledger settles simultaneous ones."""
    if ledger.read(lambda session: posts.has_receipt(session, asked.trigger)):
        return False
    try:
        act()
    except LedgerUnavailable:
        raise  # not answered yet, so another delivery may try
    except Error:
        _keep_receipt(ledger, asked)
        raise
    _keep_receipt(ledger, asked)
    return True


def _keep_receipt(ledger: Ledger, asked: Interaction) -> None:
    with suppress(LedgerUnavailable):  # the decision stands without it
        ledger.transact(None, lambda session: posts.keep_receipt(session, asked.trigger))
