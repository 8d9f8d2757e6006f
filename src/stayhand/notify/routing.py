"""Who is to hear of what: from one outbox row to a delivery for each destination."""

from collections.abc import Iterator, Mapping

from stayhand.ledger import actions, deliveries, outbox, posts, refusals
from stayhand.ledger.outbox import Message
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.model.action import Action
from stayhand.model.instants import DAY, MINUTE, format_instant
from stayhand.model.status import WAITING
from stayhand.model.vocabulary import ANY_APPROVER
from stayhand.notify.channel import Event
from stayhand.oversight.approving import latest_policy
from stayhand.oversight.delegate import Member
from stayhand.oversight.people import find_member
from stayhand.oversight.undoing import obstacle
from stayhand.settings import Settings
from stayhand.settings.destinations import kind_of, name_of

CONTACT = "contact"
"""The destination of a link. The address stays in the action, where `erase` reaches it."""
PERSON = "email:"
STALE_AFTER = DAY
_REFUSALS_TOLD, _REFUSALS_WITHIN = 5, 5 * MINUTE

_EVENTS: dict[str, Event] = {"awaiting_approval": "approval", "held": "hold", "refused": "refusal"}


def audience(ledger: Ledger, settings: Settings) -> dict[str, Member]:
    """Everyone whom the destination `email` could mean, by their name in the settings."""
    names = [name for name, person in settings.people.items() if person.email and "email" in settings.notify.everywhere]
    return {name: member for name in names if (member := find_member(ledger, settings, name=name))}


def route(session: Session, settings: Settings, members: Mapping[str, Member], topic: str, message: Message) -> None:
    leave_as = None if settings.notify.everywhere else deliveries.UNROUTED
    if not deliveries.take(session, topic, message, leave_as=leave_as):
        return
    action = actions.get_many(session, filter(None, [message.action_id])).get(message.action_id or "")
    if action is not None and action.erased:
        return
    found: list[tuple[str, Event]] = []
    if topic == outbox.NEWS and action is not None and (link := _link(action, message.text)):
        found.append((CONTACT, link))
    if not leave_as:
        event = "page" if topic == outbox.PAGE else action and _event(action, message.text)
        if event and _is_worth_sending(session, settings, event, action, message):
            found += [(destination, event) for destination in _destinations(session, settings, members, event, action)]
        if topic != outbox.PAGE and action is not None:
            asked_afresh = {destination for destination, each in found if each in ("approval", "hold")}
            found += [
                (posted, "update") for posted in posts.of_action(session, action.id) if posted not in asked_afresh
            ]
    for destination, each in dict.fromkeys(found):
        deliveries.add(session, message.gate, message.action_id, destination, each, message.text, message.created_at)


def summarise_refusals(session: Session, settings: Settings, members: Mapping[str, Member], gates: list[str]) -> None:
    """One message for those that were too many to send singly."""
    for gate, code, since, total in refusals.take_ended(session, gates):
        if (untold := total - _REFUSALS_TOLD) > 0:
            text = (
                f"{total:,} calls were refused as {code} from {format_instant(since)}; {untold:,} had no message of "
                "their own. To see them: stayhand list --status refused"
            )
            for destination in dict.fromkeys(_destinations(session, settings, members, "refusal", None)):
                deliveries.add(session, gate, None, destination, "refusals", text, session.now)


def _is_worth_sending(
    session: Session, settings: Settings, event: Event, action: Action | None, message: Message
) -> bool:
    if session.now - message.created_at >= STALE_AFTER or not is_current(session, event, action):
        return False
    if event != "refusal" or action is None or not settings.notify.refusal:
        return True
    # By code, so that a flood under a stop does not hide one call that was out of scope.
    code = action.decision.code or "policy"
    return refusals.count(session, message.gate, code, message.created_at, _REFUSALS_WITHIN) <= _REFUSALS_TOLD


def is_current(session: Session, event: str, action: Action | None) -> bool:
    """Whether it is still worth sending. It is asked again before every try."""
    if action is None or action.erased:
        return action is None and event in ("page", "refusals")
    if event == "undo":
        return obstacle(session, action) is None
    awaited = {"approval": "awaiting_approval", "hold": "held", "confirm": "awaiting_confirmation"}.get(event)
    return awaited is None or (action.status == awaited and (action.expires_at or session.now + 1) > session.now)


def _link(action: Action, status: str) -> Event | None:
    if status == "awaiting_confirmation" and "link" in action.decision.confirm:
        return "confirm"
    return "undo" if status == "done" and action.decision.undo_link else None


def _event(action: Action, status: str) -> Event | None:
    if action.plan and status not in ("undone", "undo_failed"):
        return None  # its plan speaks for it
    if status in _EVENTS:
        return _EVENTS[status]
    news_only_for_its_link = status == "done" and action.decision.undo_link and not action.delayed
    return None if status in WAITING or news_only_for_its_link else "settled"


def _destinations(
    session: Session, settings: Settings, members: Mapping[str, Member], event: Event, action: Action | None
) -> Iterator[str]:
    listed: list[str] = getattr(settings.notify, event)
    for destination in listed:
        if kind_of(destination) != "people":
            yield name_of(destination)
            continue
        people = [name for name, member in members.items() if may_hear(session, member, event, action)]
        yield from (PERSON + name for name in people if settings.people[name].email not in listed)
        if not people:
            yield destination  # it fails, so that `doctor` says that nobody was told


def may_hear(session: Session, member: Member | None, event: str, action: Action | None) -> bool:
    """Those who may decide it. A page about no one action can name any tenant, so it needs them all."""
    if member is None or not member.has("approver") or not member.reaches(action.call.run.tenant if action else None):
        return False
    if action is None or event != "approval":
        return True
    policy, actor = latest_policy(session, action.call.gate), action.call.run.actor
    return any(policy.may_approve(member.name, group, actor) for group in action.decision.needs or [ANY_APPROVER])
