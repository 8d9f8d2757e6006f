"""From a request to a case: its preview, the policy's ruling, and the reviewer's. No transaction is open here."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stayhand.gate.contacts import reach_affected_party
from stayhand.gate.context import ActionView, views
from stayhand.gate.core import Core
from stayhand.gate.runs import Frame, frames
from stayhand.gate.steps import Invoke, Steps, StillRunning, pass_on_interruption
from stayhand.gate.tool import NO_EFFECT, Hook, Request, Tool
from stayhand.ledger import actions
from stayhand.ledger.session import Session
from stayhand.model.action import Action, Call
from stayhand.model.decision import Decision
from stayhand.model.effect import Effect, packed_field
from stayhand.model.errors import BadAmount, BadInput, NotDone, PolicyError
from stayhand.model.instants import SECOND, to_instant
from stayhand.model.marks import Marks
from stayhand.model.run import DEFAULT_TENANT, IMPLICIT_RUN_WINDOW
from stayhand.model.text import masked, masked_error, shorten, storable, visible
from stayhand.model.values import encode, pack
from stayhand.model.vocabulary import Code, Route
from stayhand.policy.judging import DEFAULT_HOLD, Ruling, cannot_judge, find_strangers, judge
from stayhand.policy.rules import Policy

_log = logging.getLogger("stayhand")

_REVIEWS: dict[object, Route] = {None: "run", True: "run", "run": "run", False: "refuse", "refuse": "refuse"}
_REVIEWS |= {"hold": "hold", "approve": "approve"}


class Case(Struct):
    call: Call
    ruling: Ruling
    restore: Any = None
    resolved: bool = True  # false if its preview failed, so that its effect says nothing
    unmasked: Call | None = None  # what the policy judges, if the call has secrets. It is never stored


def refusal(policy: Policy, call: Call, code: Code, why: str, say: str | None = None) -> Decision:
    plain = Decision(kind=call.declared or "final", policy_version=policy.version, policy_hash=policy.hash)
    return plain.tightened("refuse", code, why, say)


def ends_at(core: Core, tool: Tool, frame: Frame) -> int | None:
    """A call's time is the smaller of its timeout and what is left of the run's."""
    deadline = frame.open.run.deadline
    if deadline is None:
        return None if tool.timeout is None else core.now() + tool.timeout
    return min(to_instant(deadline), core.now() + tool.timeout) if tool.timeout else to_instant(deadline)


def invoke(core: Core, tool: Tool, frame: Frame, view: ActionView, hook: Hook, *args: Any, **kwargs: Any) -> Invoke:
    end = view.ends_at
    return Invoke(
        partial(hook, *args, **kwargs),
        tool.awaits(hook),
        ((views, view), (frames, frame)),
        None if end is None else max(end - core.now(), 0) / SECOND,
        home=tool.home or core.home,
    )


def unrecorded_view(core: Core, tool: Tool, frame: Frame, call: Call, values: dict[str, Any]) -> ActionView:
    action = Action(call=call, status="previewed", decision=_UNDECIDED, created_at=0)
    return ActionView(action, lambda: values, ends_at(core, tool, frame))


_UNDECIDED = Decision()
_UNJUDGED = Ruling(_UNDECIDED)


def describe_error(error: BaseException, secrets: Sequence[str]) -> str:
    if isinstance(error, StillRunning):
        return "it ran out of time"
    try:
        text = shorten(masked_error(storable(str(error)), secrets), 2000)
    except Exception:
        text = ""
    return text if isinstance(error, NotDone) and text else f"{type(error).__name__}: {text}".rstrip(": ")


def prepare(core: Core, tool: Tool, frame: Frame, request: Request, earlier: Action | None = None) -> Steps[Case]:
    """`earlier` is the waiting action, if this is its check just before it runs."""
    call = request.call
    try:
        effect, restore = yield from _resolve(core, tool, frame, request)
    except Exception as error:
        pass_on_interruption(error)
        return Case(call, Ruling(_preview_refusal(core, tool, request, error)), resolved=False)
    if effect.undo_until and to_instant(effect.undo_until) <= core.now():  # this one call has no way back
        call = replace(call, reversible=False)
    # Judged as it really is: otherwise a model could hide any value from the rules by also passing it as a secret.
    unmasked = replace(call, arguments=call.arguments | request.unmasked, effect=effect) if request.secrets else None
    call = replace(call, effect=_mask_effect(effect, request.secrets) if unmasked else effect)
    case = Case(call, _UNJUDGED, restore, unmasked=unmasked)
    case.ruling = yield from rule(core, core.policy, frame, request, case, earlier)
    if tool.repeatable_by_default and case.ruling.decision.kind in ("compensable", "final"):
        case.call = replace(case.call, repeatable=False)  # this one call cannot be taken back, so a retry is a repeat
    return case


def rule(
    core: Core, policy: Policy, frame: Frame, request: Request, case: Case, earlier: Action | None
) -> Steps[Ruling]:
    """What one policy, and the reviewer that it names, make of a case."""
    ruling = _rule(core, policy, frame, case.unmasked or case.call, earlier)
    decision = ruling.decision
    if request.secrets:
        whys, strangers = masked([list(decision.why), list(decision.strangers)], request.secrets)
        decision = replace(decision, why=tuple(whys), strangers=tuple(strangers))
        real, stored = (case.unmasked or case.call).effect, case.call.effect
        if (real.targets, real.recipients) != (stored.targets, stored.recipients):
            why = "a secret argument hides its target or recipient, so it cannot be compared with earlier actions"
            decision = decision.tightened("approve", "uncertain", why)
    if decision.code == "policy_error":
        _log.warning("stayhand: %s was refused: %s", case.call.tool, visible(decision.why[0]))
    if meant := core.misspelt_rule(core.tools[case.call.tool]):
        why = f"it has no rule, and the policy's rule `{meant}` matches no tool; if that is a typo, correct it"
        decision = decision.tightened("approve", "unclassified", why, "")
    confirmed = earlier and earlier.confirmation and not earlier.call.effect.differences(case.call.effect)
    if (decision.confirm or decision.undo_link) and not decision.refused and not confirmed:
        decision = reach_affected_party(core, case.call, decision)
    if name := ruling.review:
        decision = replace(decision, reviewer=name)
        if not (earlier and earlier.decision.reviewer == name and earlier.call.effect == case.call.effect):
            decision = yield from _review(core, frame, request, case.call, decision, name, policy is core.policy)
    return ruling if decision is ruling.decision else replace(ruling, decision=decision)


def _rule(core: Core, policy: Policy, frame: Frame, call: Call, earlier: Action | None) -> Ruling:
    strangers: list[str] = []
    if call.effect.recipients or call.effect.links:
        try:
            strangers = find_strangers(policy, call.run, call.effect, frame.open.known)
        except PolicyError as error:
            # Scope comes first: any other refusal names the effect, which may be someone else's.
            if (ruling := judge(policy, call, (), core.now())).out_of_scope:
                return ruling
            return Ruling(refusal(policy, call, "policy_error", *cannot_judge(error)))
    if strangers:
        met = core.ledger.read(lambda session: _approved_earlier(session, call, strangers))
        # An action's own approval does not move it to another tier.
        own = earlier.decision.strangers if earlier else ()
        strangers = [name for name in strangers if name not in met or name in own]
    return judge(policy, call, strangers, core.now())


def _approved_earlier(session: Session, call: Call, strangers: list[str]) -> set[str]:
    """Those whom a person approved in this run. Every script shares the implicit run, so there it wears off."""
    wanted = Marks(call).introduced(strangers)
    since = session.now - IMPLICIT_RUN_WINDOW if call.run.implicit else 0
    met = {mark for mark, action in actions.bearing(session, wanted).items() if action.approvals[-1].at > since}
    return {name for name, mark in zip(strangers, wanted, strict=True) if mark in met}


def _resolve(core: Core, tool: Tool, frame: Frame, request: Request) -> Steps[tuple[Effect, Any]]:
    effect, preview, call = NO_EFFECT, tool.declared.preview, request.call
    if preview is not None:
        view = unrecorded_view(core, tool, frame, call, request.values)
        effect = yield invoke(core, tool, frame, view, preview, **tool.preview_arguments(request.values))
        if not isinstance(effect, Effect):
            raise TypeError(f"a preview must return an Effect, not {type(effect).__name__}")
    if tool.rule.mapper is not None:
        effect = tool.rule.mapper.extend(effect, call.arguments | request.unmasked, call.run)
    if effect is NO_EFFECT:
        return effect, None
    given, effect = effect.restore, effect.stored()
    restore = None if given is None else packed_field("restore", lambda: pack(given, exact=True))
    if request.secrets and masked(restore, request.secrets) != restore:
        raise BadInput("`restore` holds a secret argument; have the undo read it from action.arguments")
    encode(effect)  # text that cannot be stored is found here, not inside a transaction
    return effect, restore


def _mask_effect(effect: Effect, secrets: Sequence[str]) -> Effect:
    kept = ("tenant", "account", "count", "amount", "uncertain", "effective_at", "undo_until", "consequences")
    texts = [name for name in effect.__struct_fields__ if name not in kept]
    consequences = [(masked(item.text, secrets), item.reversible) for item in effect.consequences]
    found = {name: masked(msgspec.to_builtins(getattr(effect, name)), secrets) for name in texts}
    return replace(effect, consequences=consequences, **found)


def _preview_refusal(core: Core, tool: Tool, request: Request, error: Exception) -> Decision:
    call, text = request.call, masked_error(storable(str(error)), request.secrets)
    # Scope has not been checked yet, so an error's text could describe someone else's record.
    scoped = call.run.account is not None or call.run.tenant != DEFAULT_TENANT
    if isinstance(error, BadAmount):
        say = "Its amount is negative, not finite or in no valid currency" if scoped else text
        return refusal(core.policy, call, "invalid_arguments", text, say)
    if isinstance(error, PolicyError):
        return refusal(core.policy, call, "policy_error", *cannot_judge(text))
    if isinstance(error, StillRunning):
        return refusal(core.policy, call, "deadline", "its preview ran out of time")
    why = f"its preview failed: {describe_error(error, request.secrets)}"
    hidden = scoped and not isinstance(error, (*tool.fails_cleanly, BadInput))
    say = f"its preview failed with {type(error).__name__}" if hidden else why
    return refusal(core.policy, call, "preview_failed", why, say)


def _review(
    core: Core, frame: Frame, request: Request, call: Call, decision: Decision, name: str, own_policy: bool
) -> Steps[Decision]:
    """A reviewer can only tighten. One that fails, or answers something else, sends the call to a person."""
    tool = core.tools[call.tool]
    if own_policy and name not in core.reviewers:
        return decision.tightened(
            "refuse", "policy_error", f"the policy names a reviewer, `{name}`, that the gate lacks"
        )
    blind = replace(call, run=replace(call.run, request=None))
    values = {k: v for k, v in request.values.items() if k in call.arguments and k not in call.secret}
    view = unrecorded_view(core, tool, frame, blind, values)
    try:
        answer = yield invoke(core, tool, frame, view, core.reviewers[name], view)
        verdict, reason = answer if isinstance(answer, tuple) else (answer, "")
        route = _REVIEWS[verdict]
    except Exception as error:
        pass_on_interruption(error)
        route, reason = "approve", f"it gave no usable answer ({describe_error(error, request.secrets)})"
    if route == "run":
        return decision
    why = f"the reviewer `{name}` objected" + (f": {shorten(storable(str(reason)), 500)}" if reason else "")
    decision = replace(decision, hold=decision.hold or DEFAULT_HOLD) if route == "hold" else decision
    return decision.tightened(route, "review", why, "An independent review objected")
