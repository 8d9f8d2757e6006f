"""Whether the policy lets a person approve or edit a request."""

from stayhand.model.action import Action
from stayhand.model.text import listed
from stayhand.model.vocabulary import ANY_APPROVER
from stayhand.policy.rules import Policy


def why_ineligible(policy: Policy, action: Action, by: str) -> str | None:
    actor = action.call.run.actor
    needs = policy.still_needed(action.decision.needs, (given.by for given in action.approvals), actor)
    groups = list(needs or action.decision.needs)
    if any(policy.may_approve(by, group, actor) for group in groups):
        return None
    if by.lower() == (actor or "").lower():
        return f"{by} is the run's own actor, so someone else must"
    named = listed(group for group in groups if group != ANY_APPROVER)
    return f"{by} is not in {f'the group {named}' if named else 'any approver group'}"
