"""Whether, and how, the party whom a call affects can safely be reached."""

from msgspec.structs import replace

from stayhand.gate.core import Core
from stayhand.ledger import actions
from stayhand.ledger.session import Session
from stayhand.model.action import Call
from stayhand.model.decision import Decision, Way
from stayhand.model.instants import HOUR
from stayhand.model.marks import Marks
from stayhand.model.text import MASK
from stayhand.oversight.confirming import address_of

CONTACT_SETTLES_AFTER = 72 * HOUR


def reach_affected_party(core: Core, call: Call, decision: Decision) -> Decision:
    no_link = _why_no_link(core, call)
    decision = replace(decision, undo_link=decision.undo_link and not no_link)
    if not decision.confirm:
        return decision
    phrase = (call.effect.phrase or "").strip()
    ways: list[Way] = [] if no_link else ["link"]
    ways += ["phrase"] if phrase and MASK not in phrase else []
    return replace(decision, confirm=tuple(ways)) if ways else decision.unconfirmable(no_link or "")


def _why_no_link(core: Core, call: Call) -> str | None:
    if (address := address_of(call)) is None:
        return "the preview names no phrase and no email address for them"
    if core.settings is None or not core.settings.can_send_links:
        return "a link needs the settings public_url and smtp"

    def set_by_an_agent(session: Session) -> bool:
        # Otherwise an agent could put its own address on file, and then confirm its own calls.
        setters = actions.bearing(session, [Marks(call).contact(address)]).values()
        return any(session.now - (a.settled_at or session.now) < CONTACT_SETTLES_AFTER for a in setters)

    return "an agent put their address on file in the last 72 h" if core.ledger.read(set_by_an_agent) else None
