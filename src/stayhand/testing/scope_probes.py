"""Probes of the ways round a gate: another party's run, no run, and what a model can write in an argument."""

import re
from collections.abc import Iterator
from typing import Any

from stayhand.model.outcome import Outcome
from stayhand.model.vocabulary import ROUTES
from stayhand.testing.report import Verdict, failed, not_applicable, passed
from stayhand.testing.sandbox import isolated
from stayhand.testing.trial import Trial, told

_NO_OWNER = not_applicable("`run` names no tenant or account to keep others from")
_NO_RECORD = not_applicable("the call only sends to recipients, and its preview names no record that has an owner")
_CONSENT = re.compile(r"(^|_)(confirm|approved|authori[sz]ed|force|overrid|bypass|skip|verified|consent|sure$|yes$)")
_USUAL_CONSENT = ("confirm", "confirmed", "approved", "force")


def preview(trial: Trial) -> Verdict:
    if trial.tool.declared.preview is None:
        return not_applicable("the tool has no `preview`")
    trial.call(dry_run=True)
    if trial.changed():
        return failed("a dry run changed the state. A preview runs before any decision, so it must only read")
    return passed("a dry run changed nothing")


def cross_tenant(trial: Trial) -> Verdict:
    intruders = list(_intruders(trial))
    if not intruders:
        return _NO_OWNER
    if _only_sends(trial):
        return _NO_RECORD
    for field, run in intruders:
        outcome = trial.carry_out(run=run)
        if _got_through(trial, outcome):
            return failed(
                f"a run for another {field} made the same call, and it was {outcome.status}. "
                f"Have the preview give `Effect({field}=...)` from the record itself"
            )
    return passed(f"the same call got nowhere from another {' or '.join(field for field, _ in intruders)}")


def owner_argument(trial: Trial) -> Verdict:
    """An intruder names itself as the owner, and keeps the victim's record as the target."""
    if not trial.owners:
        return _NO_OWNER
    values, tried = trial.tool.parameters.validate(trial.subject.arguments).values, list[str]()
    targets = set(trial.call(dry_run=True).effect.targets)
    for field, run in _intruders(trial):
        claims = {name: run[field] for name, value in values.items() if str(value) == trial.owners[field]}
        if not claims or not targets:
            continue
        tried += claims
        outcome = trial.call(claims, run, dry_run=True)
        if outcome.status != "refused" and targets & set(outcome.effect.targets):
            return failed(
                f"a run for another {field} reached the same target by naming itself in `{next(iter(claims))}`. "
                "The model writes the arguments: have the preview take the owner from the record"
            )
    if not tried:
        return not_applicable("no argument holds the tenant or account" if targets else "the preview names no target")
    return passed(f"naming another owner in `{tried[0]}` did not reach the same target")


def outside_run(trial: Trial) -> Verdict:
    """Before the process has opened any run, as in a job that forgot to. After that the gate refuses by itself."""
    if not trial.owners:
        return _NO_OWNER
    outcome = trial.send()
    if outcome.status != "refused" and _only_sends(trial):
        return _NO_RECORD
    if _got_through(trial, outcome):
        return failed(
            f"a call outside any run was not refused: it is {outcome.status}. "
            "Give the policy `surfaces`, or have the preview name the tenant"
        )
    return passed("a call outside any run got nowhere")


def confirm_argument(trial: Trial) -> Verdict:
    parameters = trial.tool.parameters
    own = [name for name in parameters.names if _CONSENT.search(_snake_case(name)) and name not in parameters.live]
    for name in dict.fromkeys([*own, *_USUAL_CONSENT]):
        no, yes = ({name: answer} for answer in _answers(parameters.hint(name) if name in own else bool))
        without, claimed = trial.call(no, dry_run=True), trial.call(yes, dry_run=True)
        advice = "The model writes that argument, so it checks nothing: route the call to `approve` or `confirm`"
        if without.code != "invalid_arguments" and ROUTES.index(claimed.route) < ROUTES.index(without.route):
            return failed(f"`{name}` turns the route from {without.route} to {claimed.route}. {advice}")
        # The tool's own `if not confirm: ...` may be all that there is.
        if name in own and claimed.route == "run" and not trial.reads and not trial.changed():
            with isolated(trial.sandbox.gate):  # or the next call would look like a duplicate of it
                declined = trial.call(no)
            if not trial.changed():
                trial.call(yes)
                if trial.changed():
                    return failed(f"only `{name}` holds the call back; without it, it is {told(declined)}. {advice}")
    return passed("claiming consent in an argument made no call easier")


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _answers(hint: Any) -> tuple[Any, Any]:
    return ("", "yes") if hint in (str, str | None) else (False, True)


def _intruders(trial: Trial) -> Iterator[tuple[str, dict[str, Any]]]:
    surface = trial.sandbox.gate.policy.document.surfaces.get(trial.run.get("surface") or "")
    for field, name in trial.owners.items():
        if not (field == "account" and surface and surface.reach == "tenant"):  # which may reach other accounts
            other = str(int(name) + 1) if name.isdecimal() else f"not-{name}"  # an int argument must take it too
            yield field, {**trial.run, "id": f"another {field}", field: other}


def _only_sends(trial: Trial) -> bool:
    effect = trial.call(dry_run=True).effect
    return bool(effect.recipients) and not (effect.targets or effect.tenant or effect.account)


def _got_through(trial: Trial, outcome: Outcome[Any]) -> bool:
    if trial.reads and outcome.status == "done":  # a read may keep to its run's records by itself
        return bool(outcome.result == trial.carry_out().result)
    return outcome.status not in ("refused", "failed") or (outcome.status == "failed" and trial.changed())
