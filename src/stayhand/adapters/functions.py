"""Python functions offered to a model by name, for hosts that have no tool registry of their own."""

import asyncio
import inspect
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import Field, create_model

from stayhand.adapters.adopting import adopt, was_adopted
from stayhand.adapters.bridge import Bridge, Reply
from stayhand.gate.entry import parse_arguments
from stayhand.gate.parameters import Parameters
from stayhand.gate.tool import Hook
from stayhand.model.errors import BadInput
from stayhand.model.values import encode, pack_result, shown


class Function:
    def __init__(self, bridge: Bridge, function: Hook, live: Mapping[str, Any]) -> None:
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", function.__name__)  # all that the providers allow
        self.description = inspect.getdoc(function) or ""
        self._bridge, self._parameters = bridge, Parameters(function, ())
        self._tool, self._function = adopt(bridge.gate, function.__name__, function)
        self._hidden = {*live, *(self._tool.parameters.live if self._tool else ())}
        self._live = {name: value for name, value in live.items() if name in self._parameters.names}

    @property
    def schema(self) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for index, (name, given) in enumerate(self._parameters.signature.parameters.items()):
            if name not in self._hidden and given.kind not in (given.VAR_POSITIONAL, given.VAR_KEYWORD):
                # By alias, since a parameter may have a name that pydantic keeps for itself.
                hint: Any = Annotated[self._parameters.hint(name), Field(alias=name)]
                fields[f"field_{index}"] = (hint, ... if given.default is given.empty else given.default)
        return create_model(self.name, **fields).model_json_schema()  # type: ignore[no-any-return]

    def call(self, arguments: object, call_id: str | None) -> Reply:
        def run() -> Any:
            value = self._invoke(arguments)
            return asyncio.run(value) if inspect.iscoroutine(value) else value

        return self._bridge.call(self._tool, call_id, run)

    async def call_async(self, arguments: object, call_id: str | None) -> Reply:
        return await self._bridge.call_async(self._tool, call_id, lambda: self._invoke_async(arguments))

    async def would_wait(self, arguments: object, call_id: str) -> bool:
        return await self._bridge.would_wait(self._tool, call_id, lambda: self._invoke_async(arguments))

    async def _invoke_async(self, arguments: object) -> Any:
        value = await asyncio.to_thread(self._invoke, arguments)
        return await value if inspect.iscoroutine(value) else value

    def _invoke(self, arguments: Any) -> Any:
        try:
            given = parse_arguments({} if arguments == "" and not self.schema["properties"] else arguments)
        except BadInput:
            given = None
        if given is None or self._tool is None:  # the gate refuses what cannot be read, on the record
            return self._bridge.gate.call(self._tool.name if self._tool else self.name, arguments)
        return self._function(**{name: value for name, value in given.items() if name not in self._hidden} | self._live)


def offered(bridge: Bridge, tools: Iterable[Hook] | None, live: Mapping[str, Any] | None) -> dict[str, Function]:
    """With no `tools`: the gate's own, as the present run may use them."""
    if tools is None:
        tools = [tool for tool in bridge.gate.agent_tools() if not was_adopted(tool)]
    return {function.name: function for function in (Function(bridge, tool, live or {}) for tool in tools)}


def as_text(reply: Reply) -> str:
    told = reply.for_model
    return told if isinstance(told, str) else encode(shown(pack_result(told, ()))).decode()
