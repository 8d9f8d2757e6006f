"""Tools that do nothing, and that say of each call what the ledger recorded of it."""

from copy import copy
from functools import cache
from typing import Any

from msgspec.structs import replace

from stayhand.gate.context import current
from stayhand.gate.drivers import drive
from stayhand.gate.gate import SimulatedGate
from stayhand.gate.parameters import Arguments
from stayhand.gate.pipeline import guarded_call
from stayhand.gate.runs import delayed_frame, frames
from stayhand.gate.tool import NO_EFFECT, Declaration, Request, Tool
from stayhand.gate.vault import Vault
from stayhand.ledger import actions, registry
from stayhand.ledger.store import Ledger
from stayhand.model.action import Action, Call
from stayhand.model.effect import Effect
from stayhand.model.errors import BadInput, NotDone
from stayhand.model.outcome import Outcome
from stayhand.model.run import Run
from stayhand.model.values import unpack
from stayhand.oversight.confirming import address_of
from stayhand.policy.loading import stored_policy
from stayhand.policy.rules import Rule


class _StandIn(Tool):
    """Takes a call's identity from the record, where the code's own `key` and the secrets have left their mark."""

    recorded: Call
    was: Rule

    def request(
        self, run: Run, arguments: Arguments, call_id: str | None, vault: Vault, drafted: bool = False
    ) -> Request:
        recorded, given, was = self.recorded, self.rule.given, self.was.given
        anew = super().request(run, arguments, call_id, vault).call
        same_repeats = (given.repeatable, given.kind) == (was.repeatable, was.kind)
        call = replace(
            self.blank,
            run=run,
            call_id=call_id,
            arguments=recorded.arguments,
            fingerprint=recorded.fingerprint,
            handles=recorded.handles,
            origin=recorded.origin,
            carried=recorded.carried,
            reversible=recorded.reversible or bool(given.undo),
            repeatable=recorded.repeatable if same_repeats else anew.repeatable,
            operation=recorded.operation if given.key == was.key else anew.operation,
        )
        return Request(call, arguments.values)


class StandIns:
    """A replayed call's `call_id` is the id of the action that it stands for."""

    def __init__(self, gate: SimulatedGate, source: Ledger) -> None:
        self._gate, self._source = gate, source
        self._latest: Action | None = None
        self._tool, self._rule = cache(self._make_tool), cache(self._rule_then)

    def call(self, recorded: Action) -> Outcome[Any]:
        core, call = self._gate._core, recorded.call
        tool = core.tools[call.tool] = self._tool_for(call)
        tool.recorded, tool.was = call, self._rule(recorded.decision.policy_hash, call.tool)
        self._latest = recorded
        token = frames.set(delayed_frame(core, call.run))
        try:
            return drive(guarded_call(core, tool, lambda: unpack(call.arguments), call_id=recorded.id))
        finally:
            frames.reset(token)

    def only_reads(self, recorded: Action) -> bool:
        return self._tool_for(recorded.call).returns_value

    def _tool_for(self, call: Call) -> _StandIn:
        return self._tool(call.tool, call.declared, call.public, call.hold)

    def _make_tool(self, name: str, kind: Any, public: bool, hold: int) -> _StandIn:
        declared = Declaration(kind, name=name, public=public, preview=self._preview, undo=self._run)
        tool = _StandIn(self._gate.name, self._run, declared, self._gate.policy, True)
        tool.blank, tool.rule = replace(tool.blank, hold=hold), copy(tool.rule)
        tool.rule.mapper = None  # the preview applies it, where it has changed
        return tool

    def _rule_then(self, policy_hash: str, tool: str) -> Rule:
        content = self._source.read(lambda session: registry.policy_content(session, policy_hash))
        return stored_policy(content or "{}").rule(tool)

    def _recorded(self) -> Action:
        wanted = current().record.call.call_id or ""
        if self._latest and self._latest.id == wanted:
            return self._latest
        return self._source.read(lambda session: actions.get(session, wanted))

    def _run(self, /, **arguments: Any) -> None:
        if (recorded := self._recorded()).status == "failed" and not self.only_reads(recorded):
            raise NotDone("it failed when it really ran")

    def _preview(self) -> Effect:
        recorded = self._recorded()
        call, decision = recorded.call, recorded.decision
        effect = replace(call.effect.loaded(recorded.restore), count=call.effect.count)
        was, rule = self._rule(decision.policy_hash, call.tool), self._gate.policy.rule(call.tool)
        if was.given.effect != rule.given.effect or decision.code == "policy_error":
            effect = _unmapped(effect, was, call)
            effect = rule.mapper.extend(effect, call.arguments, call.run) if rule.mapper else effect
        # No link can be sent from here, so a phrase stands in wherever one could have been.
        reachable = decision.confirm or (address_of(call) and not decision.asks)
        return replace(effect, phrase=effect.phrase or ("yes" if reachable else None), restore=None)


def _unmapped(effect: Effect, was: Rule, call: Call) -> Effect:
    """Without what the old policy's `effect:` put in it."""
    try:
        mapped = was.mapper.extend(Effect(restore=effect.restore), call.arguments, call.run) if was.mapper else None
    except BadInput:  # it gave nothing then either
        mapped = None
    left: dict[str, Any] = {}
    for name in effect.__struct_fields__ if mapped else ():
        whole, part = getattr(effect, name), getattr(mapped, name)
        if name == "restore" or not part:
            continue
        if isinstance(whole, list):
            left[name] = [item for item in whole if item not in part]
        elif isinstance(whole, dict):
            left[name] = {key: item for key, item in whole.items() if key not in part or item != part[key]}
        elif whole == part:
            left[name] = getattr(NO_EFFECT, name)
    return replace(effect, **left)
