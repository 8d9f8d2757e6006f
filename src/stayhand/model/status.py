"""An action's statuses, and the one table of moves between them."""

from typing import Literal, NamedTuple, get_args

Status = Literal[
    "planned",
    "previewed",
    "held",
    "awaiting_confirmation",
    "awaiting_approval",
    "ready",
    "running",
    "done",
    "failed",
    "unknown",
    "refused",
    "cancelled",
    "rejected",
    "expired",
    "superseded",
    "shadowed",
    "undoing",
    "undone",
    "undo_failed",
    "undo_unknown",
    "purging",
    "purged",
    "purge_unknown",
]
STATUSES: tuple[Status, ...] = get_args(Status)


class Phase(NamedTuple):
    """One time that the application's code acts on the world, and the statuses that it can end in."""

    active: Status
    succeeded: Status
    failed: Status
    unknown: Status


DO = Phase("running", "done", "failed", "unknown")
UNDO = Phase("undoing", "undone", "undo_failed", "undo_unknown")
PURGE = Phase("purging", "purged", "done", "purge_unknown")
PHASE_OF = {status: phase for phase in (DO, UNDO, PURGE) for status in (phase.active, phase.unknown)}

ASKING = frozenset[Status](["awaiting_confirmation", "awaiting_approval"])
WAITING = ASKING | frozenset[Status](["planned", "previewed", "held", "ready"])
ACTIVE = frozenset(phase.active for phase in (DO, UNDO, PURGE))
IN_DOUBT = frozenset(phase.unknown for phase in (DO, UNDO, PURGE))
OPEN = WAITING | ACTIVE | IN_DOUBT
STANDING = ACTIVE | IN_DOUBT | frozenset[Status](["done", "undo_failed", "purged"])
"""It has or may have taken effect, and has not been taken back."""
RAN = STANDING | frozenset[Status](["undone"])

DROPPED = frozenset[Status](["cancelled", "expired", "refused", "superseded"])
"""It waited, and ended without running."""

TRANSITIONS: dict[Status, set[Status]] = {
    "planned": {"running", *DROPPED},
    "previewed": {"ready", *DROPPED},
    "held": {"ready", "running", "awaiting_approval", "rejected", *DROPPED},
    "awaiting_confirmation": {"held", "ready", "awaiting_approval", "rejected", *DROPPED},
    "awaiting_approval": {"held", "ready", "rejected", *DROPPED},
    "ready": {"running", "held", "awaiting_approval", "rejected", *DROPPED},
    "running": {"done", "failed", "unknown", "ready", "planned"},  # the last two: paused, stopped or unstarted
    "unknown": {"done", "failed", "running"},
    "done": {"undoing", "purging", "failed"},  # to failed and back: a late result overturns a verdict
    "failed": {"done"},
    "undoing": {"undone", "undo_failed", "undo_unknown"},
    "undo_unknown": {"undone", "undo_failed"},
    "undo_failed": {"undoing", "undone"},
    "undone": {"undo_failed"},
    "purging": {"purged", "done", "purge_unknown"},
    "purge_unknown": {"purged", "done"},
}
