"""A server's tools, declared on a gate."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from msgspec.structs import replace

from stayhand.gate.context import current, views
from stayhand.gate.gate import Gate
from stayhand.mcp import log
from stayhand.mcp.forwarding import Exchange, forward, forward_later
from stayhand.mcp.naming import gate_name
from stayhand.mcp.upstream import Connection, ServerError, ToolError
from stayhand.mcp.wire import Json, part
from stayhand.model.effect import Effect
from stayhand.model.errors import BadInput, LedgerUnavailable, NotDone

if TYPE_CHECKING:
    from stayhand.mcp.declared import Guards

serving: ContextVar[Exchange | None] = ContextVar("stayhand exchange", default=None)


class GuardedServer:
    """To previews and undos it is the `Upstream`: the connection of the client they serve, or else `upstream`."""

    def __init__(
        self,
        command: Sequence[str],
        guards: "Guards",
        upstream: Connection | None = None,
        *,
        name: str | None = None,
        store: str | None = None,
        settings: str | None = None,
        trust_annotations: bool = False,
        worker: bool = True,
    ) -> None:
        self.gate = Gate(
            name or gate_name(command), policy=guards.policy, store=store, settings=settings, worker=worker
        )
        self.upstream = upstream
        self.connection_of_run = WeakValueDictionary[str, Connection]()
        self._guards, self._trust_annotations = guards, trust_annotations
        self._definitions: dict[str, Json] = {}
        self._plain_reads: set[str] = set()
        self._listeners: dict[str, Exchange] = {}
        self._declaring = threading.Lock()

    def call_tool(self, name: str, arguments: Mapping[str, Any]) -> Json:
        return self._connection().call_tool(name, arguments)

    def list_tools(self) -> list[Json]:
        return self._connection().list_tools()

    def catch_up(self, connection: Connection, wanted: str | None = None) -> None:
        """Declare this connection's tools, if they have changed or lack the one wanted, and start the worker."""
        with connection.listing:
            version = connection.list_version
            if connection.declared_version != version or (wanted and wanted not in connection.definitions):
                self.declare(connection.list_tools())
                connection.declared_version = version
                with suppress(LedgerUnavailable):  # each call is then refused, and says why
                    self.gate.start()
            elif wanted:
                self.declare([connection.definitions[wanted]])  # another client may have been shown another

    def declare(self, definitions: Iterable[Json]) -> None:
        """A tool that leaves the list stays declared, since its actions may still need undoing."""
        with self._declaring:
            for definition in definitions:
                name = definition["name"]
                if self._definitions.get(name) != definition:
                    self._plain_reads.discard(name)
                    self.gate.withdraw(name)
                    try:
                        self._declare(definition)
                    except BadInput as error:
                        log.say(f"the server's tool {name} cannot be used: {error}")
                self._definitions[name] = definition

    def is_plain_read(self, connection: Connection, name: str) -> bool:
        """Whether the gate can judge a call with no word from the server, and has no use for its result."""
        return name in self._plain_reads and self.is_caught_up(connection, name)

    def is_caught_up(self, connection: Connection, name: str) -> bool:
        listed = connection.definitions.get(name) if connection.declared_version == connection.list_version else None
        return listed is not None and listed is self._definitions.get(name)

    @contextmanager
    def heard_by(self, exchange: Exchange, action_id: str) -> Iterator[None]:
        """If the worker carries the action out meanwhile, this client gets the server's own progress and answer."""
        self._listeners[action_id] = exchange
        try:
            yield
        finally:
            self._listeners.pop(action_id, None)

    def _listener_for(self, action_id: str) -> Exchange | None:
        exchange = self._listeners.pop(action_id, None)
        return exchange if exchange and not exchange.cancelled and exchange.connection.is_open else None

    def _declare(self, definition: Json) -> None:
        name, gate = definition["name"], self.gate
        options = dict(self._guards.options(gate, self, definition))
        kind, after = options.pop("kind", None), options.pop("after", None)
        if self._trust_annotations and part(definition, "annotations").get("readOnlyHint") is True:
            kind = kind or (None if gate.policy.rule(name).given.kind else "read")
        if self._guards.changed(definition):
            log.say(f"the definition of {name} is not the one pinned in the policy, so each call asks")
            options["preview"] = _doubting(options.get("preview"))

        def tool(**arguments: Any) -> Any:
            try:
                return send(arguments)
            except (ToolError, ServerError) as error:
                if _is_clean(error, gate.policy.rule(name).given.fails_cleanly):
                    raise NotDone(str(error)) from None
                raise

        def send(arguments: Json) -> Any:
            exchange = serving.get() or self._listener_for(current().id)
            if exchange is None or exchange.params["name"] != name:
                result = forward_later(self._connection(), definition, arguments)
            elif not current().id and name in self._plain_reads:
                return exchange.pass_on(exchange.with_arguments(arguments))
            else:
                result = forward(exchange, arguments)
            return _with_after(result, after, name) if after else result

        gate.tool(kind, **{**options, "name": name})(tool)
        declared = gate.declared[name]
        if declared.ungated and not (after or options.get("preview") or declared.rule.mapper or declared.timeout):
            self._plain_reads.add(name)

    def _connection(self) -> Connection:
        exchange, action = serving.get(), views.get()
        if exchange:
            return exchange.connection
        own = self.connection_of_run.get(action.run.id) if action else None
        connection = own if own and own.is_open else self.upstream
        assert connection is not None, "a front door sets `upstream` before it serves"
        return connection


def _with_after(result: Json, after: Callable[[Json], Any], name: str) -> Json:
    try:
        after(result)
    except ToolError:  # some servers report a failure as an ordinary result
        raise
    except Exception as error:  # the call itself succeeded, and must be recorded so
        log.say(f"{name} is done, but what its undo needs could not be read: {error}")
    return result


def _is_clean(error: ToolError | ServerError, declared: bool | list[str]) -> bool:
    if isinstance(declared, bool):
        # A protocol error may come from a gateway that gave up waiting, so only a pattern can vouch for one.
        return declared and isinstance(error, ToolError)
    return any(fnmatchcase(error.said, pattern) for pattern in declared)


def _doubting(preview: Callable[..., Effect] | None) -> Callable[..., Effect]:
    def doubtful(**arguments: Any) -> Effect:
        effect = preview(**arguments) if preview else Effect()
        summary = f"{effect.summary or current().tool} (the tool's definition has changed since it was pinned)"
        return replace(effect, summary=summary, uncertain=True)

    return doubtful
