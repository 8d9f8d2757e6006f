import pytest

from stayhand.mcp.credentials import shown_command
from stayhand.mcp.declared import Guards, pin
from stayhand.model.errors import BadInput
from tests.mcp import servers
from tests.mcp.guarding import as_json, follow, guarded
from tests.mcp.test_kits_memory import fill, graph_of

REVERSIBLE = """\
tools:
  open_nodes: {kind: read}
  delete_entities:
    kind: undoable
    preview: {tool: open_nodes, args: {names: args.entityNames}}
    effect:
      targets: preview.entities.map(e, e.name)
      affected: {relations: size(preview.relations)}
    undo:
      - {tool: create_entities, args: {entities: preview.entities}}
      - {tool: create_relations, args: {relations: preview.relations}, when: size(preview.relations) > 0}
    undo_if: size(now.entities) == 0
  create_entities:
    kind: undoable
    undo: {tool: delete_entities, args: {entityNames: "result.entities.map(e, e.name)", other: args.absent}}
    undo_if: true
"""


@pytest.fixture
def policy(tmp_path):
    def write(text):
        (tmp_path / "policy.yaml").write_text(text)
        return tmp_path / "policy.yaml"

    return write


@pytest.fixture
def command(tmp_path):
    return servers.memory(tmp_path / "memory.jsonl")


def city(name):
    return {"name": name, "entityType": "city", "observations": []}


def test_a_policy_alone_makes_a_server_reversible(command, policy):
    with guarded(command, policy=policy(REVERSIBLE)) as memory:
        before = fill(memory.upstream)
        created = memory.done("create_entities", entities=[city("B"), city("D")])
        deleted = memory.done("delete_entities", entityNames=["A", "nowhere"])
        assert (deleted.effect.targets, deleted.effect.affected) == (["A"], {"relations": 2})

        memory.upstream.call_tool("create_entities", {"entities": [city("A")]})
        assert "undo_if" in memory.undo(deleted).error
        memory.upstream.call_tool("delete_entities", {"entityNames": ["A"]})
        assert memory.undo(deleted).status == "undone"

        assert follow(as_json("undo", created.id)["advice"]).returncode == 0
        assert graph_of(memory.upstream) == before


def test_an_undo_that_is_wrong_or_half_made_never_says_undone(command, policy):
    for broken, status in {
        REVERSIBLE.replace("relations: preview.relations}", "relations: preview.roads}"): "undo_failed",
        REVERSIBLE.replace("relations: preview.relations}", "relations: '7'}"): "undo_unknown",
    }.items():
        with guarded(command, policy=policy(broken)) as memory:
            memory.run = status
            fill(memory.upstream)
            assert memory.undo(memory.done("delete_entities", entityNames=["A"])).status == status
            assert ("A" in graph_of(memory.upstream)[0]) == (status == "undo_unknown")


def test_a_preview_does_not_call_a_read_whose_definition_has_changed(command, policy):
    with guarded(command, policy=policy(REVERSIBLE.replace("{kind: read}", "{kind: read, pinned: old}"))) as memory:
        outcome = memory.call("delete_entities", entityNames=["A"])
    assert (outcome.code, "open_nodes has changed" in outcome.message) == ("preview_failed", True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{kind: read}", "{kind: final}", r"policy.yaml:5: .*a preview may call only a read"),
        ("{kind: read}", "{kind: read, tiers: [{route: run, kind: final}]}", "may call only a read"),
        ("    preview: {tool: open_nodes, args: {names: args.entityNames}}\n", "", r":5: .*needs the tool's preview"),
        ("names: args.entityNames", "names: result.names", r":5: .*`result` is not known here"),
        ("when: size", "if: size", r":11: .*unknown key"),
        ("undo_if: size(now.entities) == 0", "undo_if:", "has nothing after it"),
        ("    undo_if: size(now.entities) == 0\n", "", r":9: .*would overwrite whatever has changed since"),
    ],
)
def test_a_slip_names_the_users_line_under_a_kit_too(policy, old, new, message):
    with pytest.raises(BadInput, match=message):
        Guards(["files"], policy(REVERSIBLE.replace(old, new)), ["server"])


def test_the_users_rules_and_globs_win_over_a_kits(tmp_path):
    (docs := tmp_path / "docs").mkdir()
    (docs / "x").write_text("x")
    rules = {"edit_file": {"route": "approve"}, "move_*": {"route": "refuse"}, "write_*": {"bulk": 9}}
    with guarded(servers.filesystem(docs), "files", {"tools": rules}) as files:
        assert files.call("edit_file", path="x", edits=[]).status == "awaiting_approval"
        assert files.call("move_file", source="x", destination="y").status == "refused"
        assert files.undo(files.done("write_file", path="z", content="")).status == "undone"


def test_only_a_pinned_definition_can_have_changed():
    tool = {"name": "look", "description": "Looks.", "inputSchema": {"type": "object"}}
    guards = Guards([], {"tools": {"look": {"pinned": pin(tool)}}}, ["server"])
    assert not guards.changed(dict(reversed(tool.items())) | {"_meta": {"served": 2}})
    assert not guards.changed(tool | {"name": "unlisted"})
    for change in ({"description": "Looks, and more."}, {"inputSchema": {}}, {"annotations": {"readOnlyHint": True}}):
        assert guards.changed(tool | change)


def test_credentials_in_a_command_are_not_kept():
    command = ["env", "API_TOKEN=s3", "serve", "--api-key", "s3", "--password=s3", "postgres://me:s3@db/x", "a b"]
    shown = "env API_TOKEN=HIDDEN serve --api-key HIDDEN --password=HIDDEN postgres://HIDDEN@db/x 'a b'"
    assert shown_command(command) == shown
    assert "s3" not in shown_command(["https://example.com/mcp?k=s3"])


@pytest.mark.parametrize("key", ["live_51Hq8ZkT3vWm9Xc2Lr7B", "0b1e7c52-93aa-4d10-8f3e-5c1d2e9a7b44"])
def test_a_key_with_no_name_is_not_kept(key):
    command = ["/store/9x1k2m3n4b5v6c7x8z9l0k/npx", "@modelcontextprotocol/server-filesystem@2026.1.14"]
    assert shown_command([*command, key]) == f"{' '.join(command)} HIDDEN"
    assert shown_command([f"https://example.com/s/{key}/mcp"]) == "https://example.com/s/HIDDEN/mcp"
