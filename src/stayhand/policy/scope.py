"""Whether a call stays within what its run may reach. A refusal says nothing of the other party."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from stayhand.model.effect import Effect
from stayhand.model.instants import to_instant
from stayhand.model.run import DEFAULT_TENANT, Run
from stayhand.model.text import did_you_mean, listed
from stayhand.model.vocabulary import Code
from stayhand.policy.rules import Policy, matches_any


class Refusal(NamedTuple):
    code: Code
    why: str


_NOT_OURS = Refusal("out_of_scope", "that does not belong to the account that this run acts for")
_NO_TENANT = Refusal("out_of_scope", "that belongs to a tenant, and the application named none in gate.run(tenant=...)")


def tool_refusal(policy: Policy, run: Run, tool: str) -> Refusal | None:
    """What can be told before the preview: whether the tool exists for this run at all."""
    surfaces = policy.document.surfaces
    if surfaces and run.implicit:
        return Refusal("no_run", "the policy has surfaces, so calls must be made inside `with gate.run(...)`")
    if surfaces and run.surface and run.surface not in surfaces:
        fix = did_you_mean(run.surface, surfaces)
        return Refusal("policy_error", f"the policy has no surface `{run.surface}`; {fix}")
    surface = surfaces.get(run.surface or "")
    for allowed in (surface.tools if surface else None, run.tools):
        if allowed is not None and not matches_any(tool, allowed):
            return Refusal("out_of_scope", f"the tool {tool} is not available in this run")
    return None


def effect_refusal(
    policy: Policy, run: Run, effect: Effect, strangers: Sequence[str], *, writes: bool, now: int
) -> Refusal | None:
    if effect.tenant is not None and effect.tenant != run.tenant:
        return _NO_TENANT if run.tenant == DEFAULT_TENANT else _NOT_OURS
    if run.narrowed:  # naming an account in a nested run reaches nothing that the run itself could not
        whole = replace(run, account=None, narrowed=False)
        if refusal := effect_refusal(policy, whole, effect, strangers, writes=writes, now=now):
            return refusal
    surface = policy.document.surfaces.get(run.surface or "")
    reach = surface.reach if surface else None
    names_nobody = effect.account is None and not effect.recipients
    if reach and writes and names_nobody and (reach == "account" or effect.tenant is None):
        return Refusal("out_of_scope", "its preview does not say whose it is, and this surface requires that")
    own = effect.account == run.account if effect.account else not (writes and names_nobody and reach)
    if not own:
        if reach != "tenant":
            if reach or run.account is not None:
                return _NOT_OURS
        elif surface and surface.needs_grant and not _has_grant(run, now):
            return Refusal("out_of_scope", "acting for another account needs a grant that is still valid")
    if surface and surface.recipients == "known" and not set(strangers).isdisjoint(effect.recipients):
        in_scope = listed(run.known, 10) or "the addresses that the policy knows"
        return Refusal("recipient_not_in_scope", f"this run may send only to {in_scope}")
    return None


def _has_grant(run: Run, now: int) -> bool:
    return run.grant is not None and (run.grant.until is None or now < to_instant(run.grant.until))
