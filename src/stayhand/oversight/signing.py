"""When a policy may govern a gate's live calls: it has its signatures, and its version name is its own."""

import shlex
from typing import NamedTuple

from stayhand.ledger import registry, signatures
from stayhand.ledger.session import Session
from stayhand.ledger.signatures import Signature
from stayhand.model.errors import BadInput, Error
from stayhand.model.text import did_you_mean, listed
from stayhand.oversight.approving import latest_policy
from stayhand.policy.rules import Policy


class Need(NamedTuple):
    """A group that must sign, and the policy that says who is in it."""

    group: str
    by: Policy

    def admits(self, person: str) -> bool:
        return self.by.may_approve(person, self.group, None)

    @property
    def members(self) -> list[str]:
        return self.by.document.approvals.groups.get(self.group, [])


class Signed(NamedTuple):
    group: str
    new: bool
    missing: list[str]
    gates: list[str]


def needs(session: Session, gate: str | None, policy: Policy) -> list[Need]:
    """The policy in force has the last word on its own groups, or a new one could drop them or appoint its author."""
    found = {group: Need(group, policy) for group in policy.document.sign_off}
    if gate is not None:
        in_force = latest_policy(session, gate)
        if in_force.hash == policy.hash:
            return []
        found |= {group: Need(group, in_force) for group in in_force.document.sign_off}
    return list(found.values())


def unmet(session: Session, gate: str | None, policy: Policy) -> list[Need]:
    wanted = needs(session, gate, policy)
    given = signatures.on(session, policy.hash) if wanted else []
    return [need for need in wanted if not any(one.group == need.group and need.admits(one.by) for one in given)]


def objection(session: Session, gate: str, policy: Policy, store_option: str = "") -> str | None:
    """Why the policy cannot govern this gate yet, and what to do about it."""
    if clash := _name_clash(session, gate, policy):
        return clash
    if not (missing := unmet(session, gate, policy)):
        return None
    if undefined := [need.group for need in missing if not need.members and not need.admits("")]:
        return f"the policy's `sign_off` names {listed(undefined)}; add that under `approvals: groups:`"
    inherited = any(need.group not in policy.document.sign_off for need in missing)
    return (
        f"the policy has not been signed by {listed((need.group for need in missing), 20)}"
        f"{', as the one that it replaces requires' if inherited else ''}. A person in each group must run: "
        f"stayhand policy sign {policy.hash} --as NAME --group {shlex.quote(missing[0].group)}{store_option}"
    )


def sign(session: Session, policy: Policy, by: str, group: str | None, gate: str | None, via: str) -> Signed:
    """The session excludes every other writer. Each gate judges the signatures again when it loads the policy."""
    gates = [gate] if gate else gates_for(session, policy)
    for name in gates:
        if clash := _name_clash(session, name, policy):
            raise Error(clash)
    targets: list[str | None] = [*gates] or [None]
    wanted = [need for name in targets for need in needs(session, name, policy)] or needs(session, None, policy)
    signature = Signature(policy.hash, policy.version, _group_for(wanted, policy, by, group), by)
    given = signatures.on(session, policy.hash)
    new = not any(one.group == signature.group and one.by.lower() == by.lower() for one in given)
    if new:
        registry.keep(session, policy.hash, policy.version, policy.content)
        signatures.add(session, signature, via)
    missing = dict.fromkeys(need.group for name in targets for need in unmet(session, name, policy))
    return Signed(signature.group, new, list(missing), gates)


def gates_for(session: Session, policy: Policy) -> list[str]:
    """A file names no gate. These have loaded it or another version of it, or else have a tool that it names."""
    loads, family = signatures.loads(session), _family(policy.version)
    found = {
        load.gate
        for load in (*loads.in_force, *loads.waiting)
        if load.hash == policy.hash or (family and _family(load.version) == family)
    }
    if not found:
        found = {name for name in registry.gates(session) if latest_policy(session, name).rules.keys() & policy.rules}
        found |= {name for name, seen in registry.tools_seen(session).items() if any(policy.rule(t).name for t in seen)}
    return sorted(found)


def _family(version: str | None) -> str:
    return (version or "").partition("@")[0]


def _name_clash(session: Session, gate: str, policy: Policy) -> str | None:
    used = signatures.loads(session).in_force if policy.version else []
    if any((load.gate, load.version) == (gate, policy.version) and load.hash != policy.hash for load in used):
        return (
            f"the policy has changed, but is still called `{policy.version}`, a name that the gate {gate} has "
            "recorded for other rules. Change the name on its `policy:` line"
        )
    return None


def _group_for(wanted: list[Need], policy: Policy, by: str, group: str | None) -> str:
    if not wanted:
        raise Error(
            "nobody has to sign this policy: it has no `sign_off`, and replaces none that has. "
            "If it is for a gate that waits, name that with --gate"
        )
    names = list(dict.fromkeys(need.group for need in wanted))
    if group is not None and group not in names:
        raise BadInput(f"the policy needs no signature from `{group}`; {did_you_mean(group, names)}")
    asked = [need for need in wanted if group in (None, need.group)]
    theirs = list(dict.fromkeys(need.group for need in asked if need.admits(by)))
    if len(theirs) > 1:
        raise BadInput(f"{by} may sign for {listed(theirs)}; choose one with --group")
    if not theirs:
        who = dict.fromkeys(
            f"{need.group} is {listed(need.members, 10) or 'not under `approvals: groups:`'}"
            + ("" if need.by is policy else " in the policy that is in force")
            for need in asked
        )
        raise Error(f"{by} may not sign: {'; '.join(who)}")
    return theirs[0]
