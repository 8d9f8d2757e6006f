"""One try at one delivery, and what follows from how it went."""

import logging
from typing import cast

from stayhand.ledger import actions, deliveries, posts, tokens
from stayhand.ledger.deliveries import Delivery
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.model.action import Action, short_hash
from stayhand.model.errors import Error, LedgerUnavailable
from stayhand.model.instants import DAY, HOUR, MINUTE, SECOND
from stayhand.model.text import visible
from stayhand.notify.channel import Channel, Event, Notice, Undelivered, unreachable
from stayhand.notify.mail import MailChannel
from stayhand.notify.paging import AppriseChannel
from stayhand.notify.routing import CONTACT, PERSON, is_current, may_hear
from stayhand.notify.webhook import WebhookChannel
from stayhand.oversight import confirming
from stayhand.oversight.card import Card
from stayhand.oversight.delegate import Member
from stayhand.oversight.lapses import current, fresh, lock_for
from stayhand.oversight.people import find_member
from stayhand.settings import Settings, webhook_key
from stayhand.settings.destinations import kind_of, name_of

_LONGEST_WAIT = 5 * MINUTE
_LONGEST_REST = HOUR
_TRY_FOR = DAY
_TRY_CONFIRMATION_FOR = 15 * MINUTE
_log = logging.getLogger("stayhand")


class Sender:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger, self._settings = ledger, settings
        self._named = {name_of(destination): destination for destination in settings.notify.everywhere}
        if "email" in self._named:
            self._named |= {PERSON + name: person.email for name, person in settings.people.items() if person.email}

    def reaches(self, destination: str) -> bool:
        """What these settings do not name is left for a host whose settings do."""
        return self._settings.can_send_links if destination == CONTACT else destination in self._named

    def attempt(self, delivery: Delivery, gates: list[str]) -> None:
        ledger = self._ledger
        action = current(ledger, delivery.action_id) if delivery.action_id else None
        person = delivery.destination.startswith(PERSON)
        member = find_member(ledger, self._settings, name=delivery.destination.removeprefix(PERSON)) if person else None
        notice = ledger.transact(None, lambda session: self._prepare(session, delivery, action, member))
        if notice is None:
            return
        lock = lock_for(action) if action else None
        try:
            reference = self._channel(delivery.destination, action).send(notice)
        except LedgerUnavailable:
            raise
        except Exception as error:
            failure = error if isinstance(error, Undelivered) else unreachable(error)
            ended = ledger.transact(lock, lambda session: _failed(session, delivery, failure, gates))
            if ended or str(failure) != delivery.error:
                fate = "was given up" if ended else "will be tried again"
                _log.warning("stayhand: a message to %s %s: %s", delivery.destination, fate, visible(str(failure)))
        else:
            ledger.transact(lock, lambda session: _sent(session, delivery, action, reference))

    def _prepare(
        self, session: Session, delivery: Delivery, action: Action | None, member: Member | None
    ) -> Notice | None:
        event, destination = cast("Event", delivery.event), delivery.destination
        reference = posts.of_action(session, action.id).get(destination) if action else None
        if reference and action and not is_current(session, event, action):
            event = "update"  # too late to ask, but the earlier post is out of date all the same
        if not is_current(session, event, action) or (
            destination.startswith(PERSON) and not may_hear(session, member, event, action)
        ):
            if delivery.error:  # so that `doctor` still shows the dead channel
                deliveries.give_up(session, delivery, delivery.error)
            else:
                deliveries.remove(session, delivery)
            return None
        name = f"msg_{short_hash(delivery.seq, delivery.created_at, delivery.action_id, destination, delivery.text)}"
        if action is None:
            return Notice(
                name, event, delivery.gate, delivery.created_at, delivery.text, link=self._settings.public_url
            )
        path = f"actions/{action.id}"
        if destination == CONTACT:
            # A new token for each try, since only its hash is kept. An earlier one may have got through, so it stays.
            until = action.expires_at if event == "confirm" else action.undo_until
            path = f"{event}/{tokens.issue(session, event, action.id, until or session.now)}"
        steps = actions.get_many(session, action.call.steps if action.is_plan else ())
        card = Card(action, session.now, steps=[Card(steps[step], session.now) for step in sorted(steps)])
        link = self._settings.public_url and f"{self._settings.public_url}/{path}"
        return Notice(name, event, delivery.gate, delivery.created_at, delivery.text, card, link, reference)

    def _channel(self, name: str, action: Action | None) -> Channel:
        settings = self._settings
        destination = (action and confirming.address_of(action.call)) if name == CONTACT else self._named[name]
        if not destination:
            raise Undelivered("the action has no address for the person affected", final=True)
        kind = "address" if name == CONTACT else kind_of(destination)
        if kind == "address" and settings.smtp:
            return MailChannel(settings.smtp, destination)
        if kind == "webhook" and settings.webhook_secret:
            return WebhookChannel(destination, webhook_key(settings.webhook_secret))
        if kind == "apprise":
            return AppriseChannel(destination)
        if kind == "slack":
            return _slack(settings, destination.removeprefix("slack:"))
        raise Undelivered("nobody in `people` has an email address and may decide it", final=True)


def _slack(settings: Settings, channel: str) -> Channel:
    try:
        from stayhand.notify.slack import SlackChannel

        return SlackChannel(settings, channel)
    except ImportError:
        raise Undelivered("Slack needs an extra: install stayhand[slack]") from None
    except Error as error:
        raise Undelivered(str(error)) from None


def _sent(session: Session, delivery: Delivery, shown: Action | None, reference: str | None) -> None:
    deliveries.remove(session, delivery)
    if shown is None:
        return
    if reference:
        posts.remember(session, shown.id, delivery.destination, reference)
    # Its news may have been routed while the post was on its way, or sent by another host and overtaken.
    if (reference or delivery.event == "update") and (now := actions.get(session, shown.id)).status != shown.status:
        deliveries.add(session, delivery.gate, shown.id, delivery.destination, "update", now.status, session.now)


def _failed(session: Session, delivery: Delivery, failure: Undelivered, gates: list[str]) -> bool:
    """True if it will not be tried again."""
    due_at = session.now + min(SECOND << min(delivery.attempts, 20), _LONGEST_WAIT)
    if failure.retry_after:
        rest_until = session.now + round(max(min(failure.retry_after * SECOND, _LONGEST_REST), 0))
        deliveries.put_off(session, gates, delivery.destination, rest_until)
        due_at = max(due_at, rest_until)
    asking = fresh(session, delivery.action_id) if delivery.event == "confirm" and delivery.action_id else None
    # An approver has to take over while the action still has time left.
    try_for = min(_TRY_CONFIRMATION_FOR, asking.decision.expire_after // 2) if asking else _TRY_FOR
    if not failure.final and due_at <= delivery.created_at + try_for:
        deliveries.retry_at(session, delivery, due_at, str(failure))
        return False
    deliveries.give_up(session, delivery, str(failure))
    if asking:
        confirming.give_up(session, asking, "their link could not be delivered")
    return True
