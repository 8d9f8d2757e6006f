"""Recording what was done without the agent. Nothing is judged, and the tool never runs."""

import logging
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypedDict

from stayhand.gate.cases import describe_error, invoke, unrecorded_view
from stayhand.gate.core import Core
from stayhand.gate.runs import Frame, OpenRun, describe_run, frame_for
from stayhand.gate.steps import Steps, StillRunning
from stayhand.gate.tool import NO_EFFECT, Request
from stayhand.gate.vault import spellings
from stayhand.ledger import manual
from stayhand.model.action import Call, new_id
from stayhand.model.effect import Effect, distinct
from stayhand.model.errors import BadInput, PolicyError
from stayhand.model.instants import to_duration, to_instant
from stayhand.model.run import DEFAULT_TENANT, Run
from stayhand.model.text import MASK, identifier, masked, masked_error, storable, visible
from stayhand.model.values import pack

_log = logging.getLogger("stayhand")


class Details(TypedDict, total=False):
    """The keywords of `gate.record_manual`."""

    origin: str
    actor: str | None
    tenant: str | None
    account: str | None
    reason_code: str | None
    words: str | None
    took: float | timedelta | None
    targets: str | Iterable[str] | None
    at: datetime | None


def record_manual(core: Core, tool: str, arguments: Mapping[str, Any], given: Details) -> Steps[str]:
    if unknown := given.keys() - Details.__optional_keys__:
        raise TypeError(f"record_manual() got an unexpected keyword argument {min(unknown)!r}")
    if not isinstance(arguments, Mapping):
        raise BadInput("give the arguments by name, in a dict")
    tool, took, at, words = identifier(tool, "a tool's name"), given.get("took"), given.get("at"), given.get("words")
    owner = describe_run({name: given.get(name) for name in ("tenant", "account", "actor")}, 0)
    if frame := frame_for(core):
        owner.setdefault("tenant", frame.open.run.tenant)
    run = Run(id=new_id("run"), **owner)
    request, valid = _request(core, run, tool, arguments)
    effect = yield from _effect(core, request, valid and given.get("targets") is None)
    if any(getattr(effect, name) not in (None, owner[name]) for name in ("tenant", "account") if name in owner):
        _warn(tool, "its arguments name another tenant's or account's record")
        effect = NO_EFFECT
    targets = distinct(given.get("targets") or effect.targets or effect.recipients)
    record = manual.Record(
        id=new_id("man"),
        gate=core.name,
        tool=tool,
        tenant=owner.get("tenant") or effect.tenant or DEFAULT_TENANT,
        origin=given.get("origin", manual.MANUAL),
        at=core.now() if at is None else to_instant(at),
        account=run.account or effect.account,
        actor=run.actor,
        reason_code=masked(given.get("reason_code") or effect.reason_code, request.secrets),
        words=None if words is None else masked(storable(str(words)), request.secrets),
        took=None if took is None else to_duration(took),
        targets=masked([storable(target) for target in targets], request.secrets),
        arguments=request.call.arguments if valid else dict.fromkeys(request.call.arguments, MASK),
    )
    core.ledger.transact(None, lambda session: manual.add(session, [record]))
    return record.id


def _request(core: Core, run: Run, name: str, arguments: Mapping[str, Any]) -> tuple[Request, bool]:
    """False if they do not fit the tool. Nothing then says which of them are secret, so no value may be kept."""
    if tool := core.tools.get(name):
        try:
            return tool.request(run, tool.parameters.validate(arguments), None, core.vault), True
        except BadInput as error:
            why = str(error)
    packed = {storable(str(key)): pack(value, other=str) for key, value in arguments.items()}
    secret = tool.secret if tool else core.policy.rule(name).given.secret
    secrets = {key: packed[key] for key in secret if key in packed}
    hidden = spellings(secrets)
    if tool:
        why = visible(masked_error(why, hidden))
        _log.warning("stayhand: a manual %s is kept without its arguments: %s", name, why)
    kept = {key: MASK if key in secrets or masked(value, hidden) != value else value for key, value in packed.items()}
    call = Call(gate=core.name, tool=name, run=run, effect=NO_EFFECT, arguments=kept)
    return Request(call, {}, hidden, secrets), tool is None


def _effect(core: Core, request: Request, preview: bool) -> Steps[Effect]:
    """The work is already done, so its preview may no longer succeed. That must not lose the record."""
    call, effect = request.call, NO_EFFECT
    tool = core.tools.get(call.tool)
    if preview and tool and tool.declared.preview:
        frame = Frame(core, OpenRun(call.run), False, None)
        view = unrecorded_view(core, tool, frame, call, request.values)
        try:
            found = yield invoke(
                core, tool, frame, view, tool.declared.preview, **tool.preview_arguments(request.values)
            )
            effect = found.stored()
        except Exception as error:
            if isinstance(error, StillRunning) and error.interruption:
                raise error.interruption from None
            _warn(call.tool, f"its preview failed: {describe_error(error, request.secrets)}")
    if mapper := core.policy.rule(call.tool).mapper:
        try:
            effect = mapper.extend(effect, call.arguments | request.unmasked, call.run)
        except (PolicyError, BadInput) as error:
            _warn(call.tool, describe_error(error, request.secrets))
    return effect


def _warn(tool: str, why: str) -> None:
    _log.warning("stayhand: a manual %s may lack its target, so pass targets=; %s", tool, visible(why))
