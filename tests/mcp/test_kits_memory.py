import pytest

from stayhand import Operator
from stayhand.mcp.upstream import open_upstream
from tests.mcp import servers
from tests.mcp.guarding import follow, guarded, proxied, stayhand


def entity(name, *observations):
    return {"name": name, "entityType": "city", "observations": list(observations)}


def road(start, end):
    return {"from": start, "to": end, "relationType": "leads to"}


def graph_of(upstream):
    graph = upstream.call_tool("read_graph", {})["structuredContent"]
    entities = {item["name"]: (item["entityType"], sorted(item["observations"])) for item in graph["entities"]}
    return entities, sorted(tuple(relation.values()) for relation in graph["relations"])


def fill(upstream):
    upstream.call_tool("create_entities", {"entities": [entity("A", "old", "big"), entity("B"), entity("C")]})
    upstream.call_tool("create_relations", {"relations": [road("A", "B"), road("C", "A"), road("B", "unbuilt")]})
    return graph_of(upstream)


@pytest.fixture
def command(tmp_path):
    return servers.memory(tmp_path / "memory.jsonl")


def test_deleted_entities_come_back_with_their_relations_by_the_command_that_undo_prints(command, tmp_path):
    with open_upstream(command) as direct:
        before = fill(direct)
        with proxied(command, "--kit", "memory") as done:
            run = done("delete_entities", entityNames=["A", "B"])["run"]
        assert graph_of(direct) == ({"C": ("city", [])}, [])

        asked = stayhand("undo", "--run", run)
        assert "Taken back: 0 of 1." in asked.stdout
        elsewhere = stayhand("undo", "--run", run, "--", *servers.memory(tmp_path / "another.jsonl"))
        assert (elsewhere.returncode, "another server" in elsewhere.stderr) == (2, True)
        assert graph_of(direct)[1] == []

        followed = follow(asked.stdout)
        assert (followed.returncode, "Taken back: 1 of 1." in followed.stdout) == (0, True), followed.stderr
        assert graph_of(direct) == before


def test_each_undo_takes_back_only_what_its_call_changed(command):
    calls = {
        "create_entities": {"entities": [entity("A", "ignored"), entity("unbuilt"), *map(entity, "DEFGHIJK")]},
        "create_relations": {"relations": [road("A", "B"), road("B", "C")]},
        "add_observations": {"observations": [{"entityName": "A", "contents": ["old", "wet"]}]},
        "delete_observations": {"deletions": [{"entityName": "A", "observations": ["old", "never said"]}]},
        "delete_relations": {"relations": [road("B", "unbuilt"), road("B", "A")]},
        "delete_entities": {"entityNames": ["A", "unbuilt", "nowhere"]},
    }
    with guarded(command, "memory") as memory:
        states, outcomes = [fill(memory.upstream)], []
        for tool, arguments in calls.items():
            outcomes.append(memory.done(tool, **arguments))
            states.append(graph_of(memory.upstream))
            assert states[-1] != states[-2]
        assert "- C leads to A\n" in outcomes[-1].effect.changes
        for outcome, state in reversed(list(zip(outcomes, states, strict=False))):
            assert (memory.undo(outcome).status, graph_of(memory.upstream)) == ("undone", state)


def test_an_undo_refuses_to_lose_what_was_added_since(command):
    with guarded(command, "memory") as memory:
        fill(memory.upstream)
        created = memory.done("create_entities", entities=[entity("D")])
        deleted = memory.done("delete_entities", entityNames=["A"])
        memory.upstream.call_tool("create_relations", {"relations": [road("C", "D")]})
        memory.upstream.call_tool("create_entities", {"entities": [entity("A", "rebuilt")]})
        since = graph_of(memory.upstream)
        assert [memory.undo(outcome).status for outcome in (created, deleted)] == ["undo_failed"] * 2
        assert graph_of(memory.upstream) == since
        assert memory.call("add_observations", observations=[{"entityName": "Z", "contents": ["x"]}]).status == "failed"
        assert memory.call("delete_entities", entityNames=list(map(str, range(21)))).code == "bulk"


def test_the_next_proxy_carries_out_an_undo_that_was_waiting_for_the_server(command):
    with open_upstream(command) as direct, Operator("maria") as maria:
        before = fill(direct)
        with proxied(command, "--kit", "memory") as done:
            deleted = done("delete_entities", entityNames=["A"])
        card = maria.undo(deleted["id"])
        with proxied(command, "--kit", "memory"):
            card.wait(60)
        assert (maria.show(card.id).status, graph_of(direct)) == ("undone", before)
