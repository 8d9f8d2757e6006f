"""The paths through the gate that are crashed.

Each is what an agent and a person do with one item, inside one run. After a crash it is played again from the top,
as an agent framework would, so the gate must tell what was already done.
"""

from collections.abc import Callable
from typing import NamedTuple

from stayhand.model.vocabulary import PLAN_TOOL, UNDO_TOOL

HOUR = 3600


class Path(NamedTuple):
    script: Callable
    endings: list[str]
    """What the bank's books may say in the end, as verbs. The first is what they say with no crash."""
    mishap: str | None = None

    def play(self, desk, item, *, first_time):
        if first_time and self.mishap:
            desk.mishaps[item] = self.mishap
        with desk.gate.run(id=item):
            self.script(desk, item)


def paying_by(tool):
    def script(desk, item):
        if desk.call(tool, item).status == "unknown":
            desk.gate.work()
            desk.call(tool, item)

    return script


def hold(desk, item):
    if desk.call("pay_after_hold", item).status == "held":
        desk.wait(91)
    desk.gate.work()


def approve(desk, item):
    outcome = desk.call("pay_if_approved", item)
    desk.ask_person("approve", outcome.id, digest=outcome.digest)
    desk.gate.work()


def undoing(tool):
    def script(desk, item):
        desk.ask_person("undo", desk.call(tool, item).id)
        desk.gate.work()

    return script


def compensation_asked_by_agent(desk, item):
    bookings = desk.cards(run=item, tool="book", status=["done", "undoing", "undone", "undo_failed", "undo_unknown"])
    booking = bookings[0] if bookings else desk.call("book", item)
    if booking.status in ("done", "undo_failed"):
        undo_action = next(tool for tool in desk.gate.agent_tools() if tool.__name__ == "undo_action")
        undo_action(booking.id)
        for request in desk.cards(run=item, tool=UNDO_TOOL, status="awaiting_approval"):
            desk.ask_person("approve", request.id)
    desk.gate.work()


def undo_run(desk, item):
    if {desk.call("book", item).status, desk.call("delete", f"{item}/2").status} != {"undone"}:
        for card in desk.person.undo_run(item, gate=desk.world.name).undoing:
            desk.acknowledge(card)
    desk.gate.work()


def planning(tools, on_failure):
    def script(desk, item):
        if not desk.cards(run=item, tool=PLAN_TOOL):
            with desk.gate.plan() as plan:
                for number, tool in enumerate(tools):
                    desk.call(tool, f"{item}/{number}")
            desk.ask_person("approve", desk.acknowledge(plan.submit(on_failure)).id)
        elif desk.cards(run=item, status="undo_failed") or _stopped_at_an_unknown_undo(desk, item):
            desk.person.undo_run(item, gate=desk.world.name)
        desk.gate.work()

    return script


def _stopped_at_an_unknown_undo(desk, item):
    """Unwinding never goes past one, so the rest is left to a person."""
    timeline = desk.person.audit.reconstruct(item, gate=desk.world.name)["timeline"]
    return any(event["detail"].get("status") == "undo_unknown" for event in timeline)


def purge(desk, item):
    """Of two deletions, one is taken back. The purge comes whether or not that is known to have worked."""
    desk.call("delete", item)
    regretted = desk.call("delete", f"{item}/regretted")
    regretted = desk.ask_person("undo", regretted.id) or regretted
    desk.gate.work()
    if regretted.status.startswith("undo"):
        desk.wait(73 * HOUR)
        desk.gate.purge(execute=True)


PATHS = {
    "run": Path(paying_by("pay"), ["pay"]),
    "run_with_no_check": Path(paying_by("pay_unchecked"), ["pay"]),
    "hold": Path(hold, ["pay"]),
    "approve": Path(approve, ["pay"]),
    "check_after_lost_reply": Path(paying_by("pay"), ["pay"], "reply"),
    "check_after_lost_request": Path(paying_by("pay"), ["pay"], "request"),
    "retry_after_lost_reply": Path(paying_by("pay_with_key"), ["pay"], "reply"),
    "retry_after_lost_request": Path(paying_by("pay_with_key"), ["pay"], "request"),
    "undo": Path(undoing("delete"), ["delete restore"]),
    "compensation": Path(undoing("book"), ["book unbook"]),
    "compensation_asked_by_agent": Path(compensation_asked_by_agent, ["book unbook"]),
    "undo_run": Path(
        undo_run,
        [
            "book delete restore unbook",
            "book unbook delete restore",
            "delete restore book unbook",
            "book delete unbook restore",
        ],
    ),
    # A step that was cut off before its effect has failed, and the plan stops there.
    "plan": Path(planning(["book", "pay_if_approved"], "stop"), ["book pay", "book", ""]),
    "plan_that_unwinds": Path(
        planning(["book", "delete", "decline"], "unwind"),
        ["book delete restore unbook", "book delete unbook restore", "book unbook", ""],
    ),
    # A restore that was cut off before its effect leaves the item deleted, but never purged.
    "purge": Path(purge, ["delete delete restore purge", "delete delete purge", "delete restore delete purge"]),
}
