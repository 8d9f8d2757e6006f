"""What a guarded call returns."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Generic, Protocol, TypeVar, cast

import msgspec

from stayhand.model.action import Action
from stayhand.model.effect import Effect
from stayhand.model.errors import Blocked
from stayhand.model.instants import optional_datetime
from stayhand.model.messages import message
from stayhand.model.status import WAITING, Status
from stayhand.model.values import encode, pack_result, shown, unpack
from stayhand.model.vocabulary import UNDO_TOOL, Code, Kind, Route

T = TypeVar("T")
STORED: Any = object()


class Watcher(Protocol):
    """Waits for an action to settle."""

    def wait(self, outcome: Outcome[T], timeout: float | None) -> Outcome[T]: ...

    async def wait_async(self, outcome: Outcome[T], timeout: float | None) -> Outcome[T]: ...


class _PydanticSerializer:
    """Pydantic looks for one on any object that a framework asks it to serialise."""

    def __get__(self, instance: object, owner: type) -> Any:
        from pydantic_core import SchemaSerializer

        return SchemaSerializer(Outcome.__get_pydantic_core_schema__(owner, None))


class Outcome(Generic[T]):
    """What became of a call. A pause or a refusal is an outcome too, never an exception.

    `str(outcome)` is compact JSON, written for a model.
    """

    __slots__ = ("_note", "_result", "_secrets", "_watcher", "dry_run", "foreign", "record", "repeat", "steps")

    __pydantic_serializer__ = _PydanticSerializer()

    def __init__(
        self,
        action: Action,
        watcher: Watcher | None = None,
        *,
        result: Any = STORED,
        secrets: Sequence[str] = (),
        repeat: bool = False,
        dry_run: bool = False,
        foreign: bool = False,
        note: str = "",
        steps: Sequence[Outcome[Any]] = (),
    ) -> None:
        self.record = action  # for stayhand's own modules: it holds what a model may never see
        self._watcher, self._result, self._note = watcher, result, note
        self._secrets = secrets  # to mask in `result`, which is the tool's own value
        self.foreign = foreign  # of another run, so this one's agent cannot cancel or undo it
        self.repeat, self.dry_run, self.steps = repeat, dry_run, list(steps)

    @property
    def id(self) -> str:
        """Empty if nothing was recorded: a dry run, an ungated read, or an unreachable ledger."""
        return self.record.id

    @property
    def tool(self) -> str:
        return self.record.call.tool

    @property
    def run_id(self) -> str:
        return self.record.call.run.id

    @property
    def status(self) -> Status:
        return self.record.status

    @property
    def code(self) -> Code | None:
        """Why it was refused, or is waiting."""
        explains = self.status == "refused" or self.status in WAITING or not self.id
        return self.record.decision.code if explains else None

    @property
    def route(self) -> Route:
        return self.record.decision.route

    @property
    def kind(self) -> Kind:
        return self.record.decision.kind

    @property
    def tier(self) -> str | None:
        return self.record.decision.tier

    @property
    def strangers(self) -> list[str]:
        return list(self.record.decision.strangers)

    @property
    def why(self) -> list[str]:
        """The reasons, for people. They may name tiers and facts, so `str(outcome)` leaves them out."""
        return list(self.record.decision.why)

    @property
    def message(self) -> str:
        text = message(self.record, repeat=self.repeat, dry_run=self.dry_run, foreign=self.foreign)
        return f"{text} {self._note}".strip()

    @property
    def result(self) -> T | None:
        return cast("T | None", unpack(self.record.result) if self._result is STORED else self._result)

    @property
    def effect(self) -> Effect:
        return self.record.effect.public()

    @property
    def digest(self) -> str:
        return self.record.digest

    @property
    def superseded_by(self) -> str | None:
        return self.record.superseded_by

    @property
    def release_at(self) -> datetime | None:
        return optional_datetime(self.record.release_at if self.status == "held" else None)

    @property
    def undo_until(self) -> datetime | None:
        return optional_datetime(self.record.undo_until if self.record.call.reversible else None)

    @property
    def undo(self) -> dict[str, Any] | None:
        return self._ready_call(UNDO_TOOL, self.status in ("done", "undo_failed") and bool(self.undo_until))

    @property
    def cancel(self) -> dict[str, Any] | None:
        return self._ready_call("cancel_action", self.status in WAITING and not self.record.plan)

    @property
    def commit(self) -> dict[str, Any] | None:
        return self._ready_call("commit_action", self.status == "previewed")

    def unwrap(self) -> T:
        """The tool's result. Raises `Blocked` unless the call is done."""
        if self.status != "done":
            raise Blocked(self)
        return cast(T, self.result)

    def wait(self, timeout: float | None = None) -> Outcome[T]:
        """The outcome once it has settled, or as it stands after `timeout` seconds."""
        return self._watcher.wait(self, timeout) if self._watcher and self.id else self

    async def wait_async(self, timeout: float | None = None) -> Outcome[T]:
        return await self._watcher.wait_async(self, timeout) if self._watcher and self.id else self

    def to_dict(self) -> dict[str, Any]:
        """What the model is told, as ordinary JSON values."""
        told = self.without_result()
        packed = self.record.result if self._result is STORED else pack_result(self._result, self._secrets)
        if packed is not None:
            told["result"] = msgspec.to_builtins(shown(packed))
        return told

    def without_result(self) -> dict[str, Any]:
        """`to_dict`, for a caller that passes the result on by other means."""
        effect, undo = self.record.effect, self.undo
        fields = {
            "id": self.id,
            "status": self.status,
            "code": self.code,
            "message": self.message,
            "repeat": self.repeat,
            "dry_run": self.dry_run,
            "result_cut": self.record.result_cut and self._result is STORED,
            "changes": effect.changes if self.status == "previewed" else None,
            "consequences": [item.text for item in effect.consequences if not item.reversible],
            "release_at": self.release_at,
            "undo_until": self.undo_until if undo else None,
            "superseded_by": self.superseded_by,
            "undo": undo,
            "cancel": self.cancel,
            "commit": self.commit,
            "steps": [step.to_dict() for step in self.steps],
        }
        return cast("dict[str, Any]", msgspec.to_builtins({name: value for name, value in fields.items() if value}))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> Any:
        from pydantic_core import core_schema

        return core_schema.any_schema(serialization=core_schema.plain_serializer_function_ser_schema(Outcome.to_dict))

    def __str__(self) -> str:
        return encode(self.to_dict()).decode()

    def __repr__(self) -> str:
        return f"Outcome({self})"

    def _ready_call(self, tool: str, offered: bool) -> dict[str, Any] | None:
        if not offered or not self.id or self.foreign:
            return None
        return {"tool": tool, "arguments": {"action_id": self.id}}
