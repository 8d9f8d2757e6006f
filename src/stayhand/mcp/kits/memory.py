"""The reference memory server. Each write is taken back by the server's own tools."""

from collections.abc import Callable, Collection
from functools import partial
from typing import ClassVar, NamedTuple

from msgspec import Struct, field, to_builtins

from stayhand.gate.context import ActionView
from stayhand.mcp.kits.base import READ, UNDOABLE, Kit, look, make_calls, typed
from stayhand.mcp.upstream import ToolError
from stayhand.mcp.wire import Json
from stayhand.model.effect import Effect
from stayhand.model.errors import NotDone
from stayhand.model.text import listed


class Entity(Struct, rename="camel"):
    name: str
    entity_type: str
    observations: list[str]


class Relation(Struct, frozen=True, rename="camel"):
    start: str = field(name="from")
    to: str
    relation_type: str

    def __str__(self) -> str:
        return f"{self.start} {self.relation_type} {self.to}"


class Graph(Struct):
    entities: list[Entity]
    relations: list[Relation]

    def around(self, names: Collection[str]) -> "Graph":
        """With the relations of a name that no entity has: the server keeps those, and deletes them with the name."""
        wanted = set(names)
        return Graph(
            [entity for entity in self.entities if entity.name in wanted],
            [relation for relation in self.relations if {relation.start, relation.to} & wanted],
        )

    def lines(self) -> list[str]:
        lines = [f"{entity.name} ({entity.entity_type})" for entity in self.entities]
        lines += [f"{entity.name}: {text}" for entity in self.entities for text in entity.observations]
        return lines + [str(relation) for relation in self.relations]

    def observations(self) -> dict[str, list[str]]:
        """Of two entities with one name, the server uses the first."""
        return {entity.name: entity.observations for entity in reversed(self.entities)}


class _Observations(Struct, rename="camel"):
    entity_name: str
    contents: list[str] = []
    observations: list[str] = []


class _Arguments(Struct, rename="camel"):
    entities: list[Entity] = []
    entity_names: list[str] = []
    relations: list[Relation] = []
    observations: list[_Observations] = []
    deletions: list[_Observations] = []


class _Change(NamedTuple):
    names: list[str]
    lines: list[str]
    back: dict[str, object]  # by tool, in order: the one argument of each call that takes it back
    leaves: Graph | None = None  # what must still be all there is around `names`, for an undo to lose nothing


def _create_entities(graph: Graph, call: _Arguments) -> _Change:
    known = graph.observations()
    new = [entity for entity in call.entities if entity.name not in known]
    names = [entity.name for entity in new]
    loose = graph.around(names).relations
    back: dict[str, object] = {"delete_entities": names, "create_relations": loose}
    return _Change(names, Graph(new, []).lines(), back, Graph(new, loose))


def _delete_entities(graph: Graph, call: _Arguments) -> _Change:
    gone = graph.around(call.entity_names)
    back: dict[str, object] = {"create_entities": gone.entities, "create_relations": gone.relations}
    return _Change(call.entity_names, gone.lines(), back, Graph([], []))


def _relations(graph: Graph, call: _Arguments, *, deleting: bool) -> _Change:
    there = set(graph.relations)
    changed = [relation for relation in dict.fromkeys(call.relations) if (relation in there) == deleting]
    names = [name for relation in changed for name in (relation.start, relation.to)]
    return _Change(names, list(map(str, changed)), {"create_relations" if deleting else "delete_relations": changed})


def _observations(graph: Graph, call: _Arguments, *, deleting: bool) -> _Change:
    known, changed = graph.observations(), []
    for item in call.deletions if deleting else call.observations:
        there = known.get(item.entity_name, [])
        given = item.observations if deleting else item.contents
        if texts := [text for text in given if (text in there) == deleting]:
            changed.append((item.entity_name, texts))
    tool, key = ("add_observations", "contents") if deleting else ("delete_observations", "observations")
    lines = [f"{name}: {text}" for name, texts in changed for text in texts]
    return _Change([name for name, _ in changed], lines, {tool: [{"entityName": n, key: t} for n, t in changed]})


_WRITES: dict[str, tuple[str, Callable[[Graph, _Arguments], _Change]]] = {
    "create_entities": ("entities", _create_entities),
    "create_relations": ("relations", partial(_relations, deleting=False)),
    "add_observations": ("observations", partial(_observations, deleting=False)),
    "delete_entities": ("entityNames", _delete_entities),
    "delete_relations": ("relations", partial(_relations, deleting=True)),
    "delete_observations": ("deletions", partial(_observations, deleting=True)),
}


class MemoryKit(Kit):
    # Remembering a conversation touches many entities at once. Forgetting that many is less usual.
    rules: ClassVar = dict.fromkeys(("read_graph", "search_nodes", "open_nodes"), READ) | {
        tool: UNDOABLE | {"bulk": 20 if tool.startswith("delete") else 200} for tool in _WRITES
    }
    variables = ("MEMORY_FILE_PATH",)

    def hooks(self, tool: str) -> Json:
        if tool not in _WRITES:
            return {}
        # The server saves the whole graph with one rename, so an error means that nothing was written.
        return {"preview": partial(self._preview, tool), "undo": self._undo, "fails_cleanly": ToolError}

    def _preview(self, tool: str, arguments: Json) -> Effect:
        change = _WRITES[tool][1](self._graph(), typed(arguments, _Arguments))
        verb, _, what = tool.capitalize().partition("_")
        sign, names = "-" if verb == "Delete" else "+", list(dict.fromkeys(change.names))
        calls = [[back, {_WRITES[back][0]: value}] for back, value in change.back.items() if value]
        return Effect(
            summary=f"{verb} {what}: {listed(names) or 'nothing would change'}",
            targets=names,
            changes="".join(f"{sign} {line}\n" for line in change.lines),
            restore=to_builtins({"calls": calls, "names": names, "leaves": change.leaves}),
        )

    def _undo(self, action: ActionView) -> None:
        kept = action.effect.restore
        if kept["leaves"] is not None:
            now, left = self._graph().around(kept["names"]), typed(kept["leaves"], Graph)
            if differing := sorted(set(now.lines()) ^ set(left.lines())):
                raise NotDone(f"the graph has changed since that action: {listed(differing)}")
        make_calls(self.server, kept["calls"])

    def _graph(self) -> Graph:
        return typed(look(self.server, "read_graph", {}), Graph)


KIT = MemoryKit
