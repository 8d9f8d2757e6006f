"""What an outcome tells the model: whether the thing has happened, and what to do next."""

from stayhand.model.action import Action
from stayhand.model.instants import format_instant
from stayhand.model.text import listed, sentence, shorten
from stayhand.model.vocabulary import Code

_POINTLESS = "Retrying will not help; tell the person you are working for."
_AFTER_REFUSAL: dict[Code | None, str] = {
    "invalid_arguments": "Correct the arguments and call again.",
    "preview_failed": "Check the arguments before you try again.",
    "ledger_unavailable": "It is safe to try again later.",
    "stopped": "Do not retry or look for another way; a person must resume it.",
    "halted": "Do not retry or look for another way; a person must resume it.",
}
_WAIT = "Do not call it again; action_status tells you what became of it."
_WAIT_ELSEWHERE = "Do not call it again. Another run made it, so action_status here does not know it."

# `{what}` names the resolved effect, `{who}` the verdict's author, and `{error}` what went wrong.
_TEMPLATES = {
    "done": "Done: {what}.",
    "running": "Still running, so not yet known to have happened: {what}. " + _WAIT,
    "failed": "Not done: {what}. It failed and changed nothing. {error}",
    "unknown": "It is not known whether this happened: {what}. {error} Do not retry, reword or report it as "
    "done; it has to be reconciled, and is listed for that.",
    "held": "Not done yet: {what}. It is on hold until {release}, and then goes ahead by itself unless it "
    "is cancelled. {say} " + _WAIT,
    "awaiting_approval": "Not done yet: {what}. A person must approve it first. {say} " + _WAIT,
    "awaiting_confirmation": "Not done yet: {what}. The person affected must confirm it first. {say} " + _WAIT,
    "ready": "Not done yet: {what}. It is cleared, and runs as soon as a worker takes it. " + _WAIT,
    "previewed": "Not done yet. This is what it would do: {what}. {say} If that is exactly what was asked "
    "for, call commit_action.",
    "planned": "Not done yet: {what}. It is a step of a plan, and runs only if the whole plan is submitted "
    "and allowed. Go on with the next step.",
    "cancelled": "Not done: {what}. It was cancelled{who}",
    "rejected": "Not done: {what}. It was rejected{who} Do not retry or reword it; tell the person you are "
    "working for.",
    "expired": "Not done: {what}. It expired while it waited; nobody rejected it. Calling again makes a new request.",
    "superseded": "Not done as first asked: {what}. {error}",
    "shadowed": "Not done: {what}. The tool is in shadow mode, so the call was only recorded. " + _POINTLESS,
    "undoing": "Done, and now being taken back: {what}.",
    "undone": "Undone, so the earlier state is restored: {what}.",
    "undo_failed": "Still in effect: {what}. The undo failed and changed nothing. {error}",
    "undo_unknown": "It is not known whether the undo worked: {what}. {error} It is listed for a person to resolve.",
    "purging": "Done, and now being purged: {what}.",
    "purged": "Done and purged, so it cannot be restored: {what}.",
    "purge_unknown": "Done: {what}. It is not known whether its purge worked. {error}",
}
_COMPENSATED = "Offset by a second action, which others may see; the first still happened: {what}."
_COME_BACK = "Not done yet: {what}. It is cleared. Make the same call again, in this run, to carry it out."
_LIVE = (
    "Not done yet: {what}. It is cleared, but needs live objects: it runs in the process that holds them, or "
    "when the same call is made again in this run, and expires otherwise."
)
_STALLED = "Not done yet: {what}. It is stopped until a person resumes it. " + _WAIT


def describe(action: Action) -> str:
    """The resolved target and the extent, because that is where a wrong one gets noticed."""
    effect = action.effect
    extent = effect.extent()
    if effect.summary:
        head = shorten(effect.summary.rstrip("."), 500)
    else:
        head = action.call.tool + (f" on {shorten(listed(effect.targets), 300)}" if effect.targets else "")
    if effect.effective_at:
        extent.append(f"takes effect {effect.effective_at:%Y-%m-%d}")
    return f"{head} ({shorten('; '.join(extent), 500)})" if extent else head


def message(action: Action, *, repeat: bool = False, dry_run: bool = False, foreign: bool = False) -> str:
    decision, what = action.decision, describe(action)
    if action.status == "refused":
        advice = _AFTER_REFUSAL.get(decision.code, _POINTLESS)
        return f"Refused, so this call did nothing: {what}. {sentence(decision.say)} {advice}"
    if dry_run and not repeat:
        fate = {"run": "run at once", "approve": "wait for approval", "hold": "be held, then run"}
        would = fate.get(decision.route, f"be {action.status}")
        return f"Dry run, so nothing was done: {what}. It would {would}. {sentence(decision.say)}".strip()
    verdict = action.verdict
    fields = {
        "what": what,
        "say": decision.say and sentence(decision.say),
        "error": sentence(action.error) if action.error else "",
        "who": sentence(f" by {verdict.by}" + (f": {verdict.reason}" if verdict.reason else "")) if verdict else ".",
        "release": format_instant(action.release_at) if action.release_at else "",
    }
    template = _template(action)
    parts = [(template.replace(_WAIT, _WAIT_ELSEWHERE) if foreign else template).format(**fields)]
    if repeat:
        parts.insert(0, "This repeats an earlier call, so there is one action, not two.")
    if action.is_plan and action.error and action.status not in ("failed", "unknown"):
        parts.append(sentence(action.error))
    if action.call.edited_by:
        changes = "; ".join(f"{name} {change}" for name, change in action.call.difference.items())
        parts.append(f"A person ({action.call.edited_by}) changed your call: {changes}. Do not make up the rest.")
    if action.status == "done" and action.call.reversible and action.undo_until:
        verb = "undone" if decision.kind == "undoable" else "offset"
        parts.append(f"If this is wrong, it can be {verb} until {format_instant(action.undo_until)}.")
    return " ".join(" ".join(parts).split())


def _template(action: Action) -> str:
    if action.stalled and action.status in ("held", "ready"):
        return _STALLED
    if action.status == "ready" and (action.needs_caller or action.live):
        return _COME_BACK if action.needs_caller else _LIVE
    if action.status == "undone" and action.decision.kind != "undoable":
        return _COMPENSATED
    if action.status == "failed" and action.is_plan:
        return "The plan stopped part-way: {what}. {error}"
    return _TEMPLATES[action.status]
