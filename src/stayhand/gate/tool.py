"""A guarded tool: what its code declares, together with what the policy says of it."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypedDict

from msgspec import Struct, field
from msgspec.structs import replace

from stayhand.gate.parameters import Arguments, Parameters
from stayhand.gate.steps import is_async
from stayhand.gate.vault import Vault, spellings
from stayhand.ledger.holders import this_process
from stayhand.model.action import Call, digest_of, short_hash
from stayhand.model.effect import Effect, distinct
from stayhand.model.errors import BadInput, NotDone
from stayhand.model.instants import to_duration
from stayhand.model.run import Run
from stayhand.model.text import MASK, did_you_mean, identifier, masked
from stayhand.model.values import canonical, encode_sorted
from stayhand.model.vocabulary import KINDS, PLAN_TOOL, UNDO_TOOL, Kind
from stayhand.policy.judging import kind_of
from stayhand.policy.rules import Policy

Hook = Callable[..., Any]
Names = str | Iterable[str]

RESERVED = (PLAN_TOOL, UNDO_TOOL, "action_status", "cancel_action", "commit_action", "repeat_action")
NO_EFFECT = Effect()


class Options(TypedDict, total=False):
    """The keywords of `@gate.tool`."""

    preview: Hook | None
    undo: Hook | None
    check: Hook | None
    purge: Hook | None
    public: bool
    key: Names | None
    repeatable: bool | None
    idempotent: bool
    fails_cleanly: type[BaseException] | Iterable[type[BaseException]]
    timeout: float | timedelta | None
    hold: float | timedelta | None
    secret: Names
    live: Names
    name: str | None


@dataclass(frozen=True, slots=True)
class Declaration:
    """A tool's kind and `Options`, with their defaults."""

    kind: Kind | None
    preview: Hook | None = None
    undo: Hook | None = None
    check: Hook | None = None
    purge: Hook | None = None
    public: bool = False
    key: Names | None = None
    repeatable: bool | None = None
    idempotent: bool = False
    fails_cleanly: type[BaseException] | Iterable[type[BaseException]] = ()
    timeout: float | timedelta | None = None
    hold: float | timedelta | None = None
    secret: Names = ()
    live: Names = ()
    name: str | None = None


class Request(Struct):
    """A call whose arguments are valid, and whose effect is not yet known."""

    call: Call
    values: dict[str, Any]
    secrets: list[str] = field(default_factory=list)  # to mask wherever they turn up
    unmasked: dict[str, Any] = field(default_factory=dict)  # the secret arguments, packed, for the policy alone


class Tool:
    def __init__(self, gate: str, function: Hook, declared: Declaration, policy: Policy, simulated: bool) -> None:
        self.name = identifier(declared.name or getattr(function, "__name__", None), "a tool's name")
        self.function, self.declared, self.is_async = function, declared, is_async(function)
        self.parameters = Parameters(function, distinct(declared.live))
        self.call = self.parameters.call
        hooks = (declared.preview, declared.undo, declared.check, declared.purge)
        self._async = {id(hook): is_async(hook) for hook in hooks if hook} | {id(self.call): self.is_async}
        self.rule = policy.rule(self.name)
        self.home: Any = None  # the event loop that it was last called on
        self.guarded: Hook = function  # what the decorator returned
        given = self.rule.given
        self.key = distinct(declared.key or given.key or ())
        self.secret = distinct([*distinct(declared.secret), *given.secret])
        self.idempotent = given.idempotent is not False and bool(declared.idempotent or given.idempotent)
        timeouts = [given.timeout, None if declared.timeout is None else to_duration(declared.timeout)]
        self.timeout = min((timeout for timeout in timeouts if timeout is not None), default=None)
        clean = declared.fails_cleanly
        listed: Any = [clean] if isinstance(clean, type) else clean
        self.fails_cleanly: tuple[type[BaseException], ...] = (NotDone, *listed)
        self._preview_names = _named_parameters(declared.preview) if declared.preview else None
        self._check_declaration()

        blank = Call(
            gate=gate,
            tool=self.name,
            run=Run(id=""),
            effect=NO_EFFECT,
            declared=declared.kind,
            public=declared.public,
            hold=to_duration(declared.hold or 0),
            reversible=simulated or declared.undo is not None,  # a simulation takes the policy's word
            purgeable=declared.purge is not None,
            reconcilable=self.idempotent or declared.check is not None,
        )
        self.kind = kind_of(blank, self.rule)
        said = [choice for choice in (declared.repeatable, given.repeatable) if choice is not None]
        self.repeatable_by_default = not said and self.kind == "undoable"
        self.blank = replace(blank, repeatable=all(said) if said else self.kind == "undoable")
        self.returns_value = (declared.kind or self.kind) == "read"
        counted = any(meter.counts("read") for meter in policy.meters)
        self.ungated = self.kind == "read" and not (self.rule.tiers or self.rule.meters or given.rollout or counted)

    def request(
        self, run: Run, arguments: Arguments, call_id: str | None, vault: Vault, drafted: bool = False
    ) -> Request:
        packed, blank = arguments.packed, self.blank
        secrets, hidden = _secrets_in(packed, (*self.secret, *arguments.secret))
        space = (blank.gate, self.name, run.tenant)
        extra: dict[str, Any] = {}
        if secrets:
            packed = {name: MASK if name in secrets else value for name, value in packed.items()}
        if run.request and hidden:
            run = replace(run, request=masked(run.request, hidden))
        fingerprint = _fingerprint(space, packed)
        objects = arguments.objects
        if secrets:
            blind, fingerprint = fingerprint, short_hash(fingerprint, vault.fingerprint(secrets))
            extra |= {"secret": tuple(secrets), "sealed": vault.seal(secrets, fingerprint)}
            if vault.key is None:
                objects = distinct([*objects, *secrets])
                extra |= {"blind_fingerprint": blind, "origin": this_process()}
        if arguments.handles:
            extra |= {"handles": short_hash(*arguments.handles), "origin": this_process()}
        if identities := [*arguments.handles, *arguments.carried]:
            same_anywhere = all(isinstance(identity, str) for identity in identities)
            extra["carried"] = short_hash(*identities, None if same_anywhere else this_process())
            extra["conversation"] = arguments.conversation and short_hash(arguments.conversation)
        if self.key:
            keyed = {name: secrets[name] for name in self.key if name in secrets}
            named = {name: packed.get(name) for name in self.key}
            if any(value is not None for value in named.values()):  # no key given names no operation
                extra["operation"] = _fingerprint((*space, vault.fingerprint(keyed) if keyed else ""), named)
        call = replace(
            blank,
            run=run,
            arguments=packed,
            retyped=tuple(arguments.retyped),
            objects=tuple(objects),
            call_id=call_id,
            drafted=drafted,
            salt=os.urandom(8).hex(),
            fingerprint=fingerprint,
            **extra,
        )
        return Request(call, arguments.values, hidden, secrets)

    def awaits(self, hook: Hook) -> bool:
        """Whether one of its hooks, a reviewer or `call` must be awaited."""
        known = self._async.get(id(hook))
        return is_async(hook) if known is None else known

    def preview_arguments(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        names = self._preview_names
        return values if names is None else {name: values[name] for name in names if name in values}

    def _check_declaration(self) -> None:
        declared, name = self.declared, self.name
        if name in RESERVED:
            raise BadInput(f"`{name}` is the name of one of stayhand's own tools; pass name= to give it another")
        if declared.kind is not None and declared.kind not in KINDS:
            raise BadInput(f"{name}: there is no kind `{declared.kind}`; {did_you_mean(str(declared.kind), KINDS)}")
        if declared.kind in ("undoable", "compensable") and declared.undo is None:
            raise BadInput(f"{name} is {declared.kind}, so it needs undo=; with no way back, declare it final")
        if declared.kind != "read" and (
            inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function)
        ):
            raise BadInput(f"{name} is a generator, which would act after the gate had recorded its result")
        if any(length is not None and to_duration(length) <= 0 for length in (declared.timeout, declared.hold)):
            raise BadInput(f"{name}: a timeout or hold must be longer than zero")
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in self.fails_cleanly):
            raise BadInput(f"{name}: fails_cleanly takes exception types")
        preview = inspect.signature(declared.preview).parameters.values() if declared.preview else ()
        mapped = self.rule.mapper.expressions if self.rule.mapper else []
        wanted = {
            "key": self.key,
            "live": distinct(declared.live),
            # A mapping skips an absent argument, so a misspelt one would hide every recipient.
            "policy's `effect:`": [n for e in mapped for n in e.names("args")] if self.rule.name == name else [],
            "preview": [p.name for p in preview if p.default is p.empty and p.kind not in _VARIABLE],
            # A glob's secrets need not all belong to each tool that it matches.
            "secret": self.secret if self.rule.name == name else distinct(declared.secret),
        }
        for option, names in wanted.items():
            for argument in names:
                if not self.parameters.accepts(argument):
                    fix = did_you_mean(argument, self.parameters.names)
                    raise BadInput(f"{name} has no argument `{argument}`, which its {option} names; {fix}")


_VARIABLE = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def _named_parameters(preview: Hook) -> list[str] | None:
    """None if it takes every argument."""
    parameters = inspect.signature(preview).parameters.values()
    return None if any(p.kind is p.VAR_KEYWORD for p in parameters) else [p.name for p in parameters]


def _secrets_in(packed: dict[str, Any], names: tuple[str, ...]) -> tuple[dict[str, Any], list[str]]:
    """The secret arguments, and the texts to mask."""
    secrets = {name: packed[name] for name in names if packed.get(name) is not None} if names else {}
    if not secrets:
        return secrets, []
    hidden = spellings(secrets)
    # A secret that was also copied into another argument makes that argument secret.
    return secrets | {name: value for name, value in packed.items() if masked(value, hidden) != value}, hidden


def _fingerprint(space: tuple[str, ...], packed: dict[str, Any]) -> str:
    return digest_of(encode_sorted([space, {name: canonical(value) for name, value in packed.items()}]))[:32]
