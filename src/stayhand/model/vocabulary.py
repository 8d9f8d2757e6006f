"""The kinds of tool, the routes a call can take, and the reasons it waits or is refused."""

from typing import Literal, get_args

Kind = Literal["read", "undoable", "compensable", "final"]
Route = Literal["run", "preview_first", "plan", "hold", "confirm", "approve", "refuse"]
Code = Literal[
    "stopped",
    "halted",
    "no_run",
    "out_of_scope",
    "recipient_not_in_scope",
    "limit",
    "budget",
    "bulk",
    "policy",
    "unclassified",
    "uncertain",
    "review",
    "conflict",
    "possible_duplicate",
    "overruled",
    "overdue",
    "changed",
    "invalid_arguments",
    "preview_failed",
    "policy_error",
    "deadline",
    "approvers_overloaded",
    "holdout",
    "ledger_unavailable",
]

# Both run from the most lenient to the strictest.
KINDS: tuple[Kind, ...] = get_args(Kind)
ROUTES: tuple[Route, ...] = get_args(Route)

PLAN_TOOL = "plan"
UNDO_TOOL = "undo_action"
ANY_APPROVER = ""
