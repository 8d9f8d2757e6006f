from datetime import timedelta

import pytest

from stayhand import Effect, Error, NotDone


class Archive:
    """Its purge checks nothing, so only the gate stands between it and a restored document."""

    def __init__(self, gate):
        self.gate, self.states, self.trouble, self.effect = gate, {"a": "live", "b": "live"}, None, {}

        def describe(name):
            return Effect(targets=[name], restore={"was": self.states[name]}, **self.effect)

        def undo(action):
            self.set(action.arguments["name"], action.effect.restore["was"])

        @gate.tool("undoable", preview=describe, undo=undo, purge=lambda a: self.set(a.arguments["name"], "gone"))
        def delete(name: str):
            self.set(name, "trashed")

        @gate.tool("undoable", preview=describe, undo=undo)
        def revive(name: str):
            self.set(name, "live")

        @gate.tool("compensable", preview=describe, undo=undo)
        def publish(name: str):
            self.set(name, "published")

        self.delete, self.revive, self.publish = delete, revive, publish

    def set(self, name, state):
        trouble, self.trouble = self.trouble, None
        if isinstance(trouble, Exception):
            raise trouble
        if trouble:
            trouble()
        self.states[name] = state

    def purge(self, execute=True):
        return [item.fate for item in self.gate.purge(execute=execute) if item.tool == "delete"]


@pytest.fixture
def archive(make_gate):
    return Archive(make_gate({"default": "run"}))


@pytest.fixture
def deleted(archive, clock):
    """A deletion of `a` whose window has closed."""
    outcome = archive.delete("a")
    clock.advance(hours=72)
    return outcome


def test_nothing_is_purged_while_it_can_be_undone(archive, clock):
    archive.delete("a")
    clock.advance(hours=72, microseconds=-1)
    assert (archive.purge(), archive.states["a"]) == ([], "trashed")


def test_purge_is_a_dry_run_unless_told_otherwise_and_nothing_else_does_it(archive, deleted):
    assert [(item.id, item.fate) for item in archive.gate.purge()] == [(deleted.id, "purged")]
    archive.gate.work()
    assert (archive.states["a"], archive.gate.outcome(deleted.id).status) == ("trashed", "done")
    assert not any("purge" in tool.__name__ for tool in archive.gate.agent_tools())


def test_it_purges_once_drops_the_restore_data_and_excludes_undo(archive, deleted, maria):
    assert archive.gate.restore_data() == [{"was": "live"}]
    assert (archive.purge(), archive.purge(), archive.states["a"]) == (["purged"], [], "gone")
    assert archive.gate.restore_data() == []
    with pytest.raises(Error, match="it is purged"):
        maria.undo(deleted.id)
    assert maria.audit.verify().problems == []


def test_a_purge_is_on_record_before_it_starts_and_a_second_one_leaves_it_alone(archive, deleted, maria):
    seen = []
    archive.trouble = lambda: seen.append((maria.show(deleted.id).status, archive.purge()))
    assert (archive.purge(), seen) == (["purged"], [("purging", [])])


def test_a_deletion_that_another_purge_took_meanwhile_is_skipped(archive, clock):
    archive.delete("a"), archive.delete("b")
    clock.advance(hours=72)
    archive.trouble = archive.purge
    assert (archive.purge(), archive.states) == (["purged", "skipped"], {"a": "gone", "b": "gone"})


def test_an_undo_asked_for_in_time_wins_however_late_the_worker_is(archive, maria, clock):
    maria.undo(archive.delete("a").id)
    clock.advance(days=9)
    assert archive.purge() == []
    archive.gate.work()
    assert (archive.purge(), archive.states["a"]) == ([], "live")


@pytest.mark.parametrize("scope", [{}, {"gate": "desk"}, {"tool": "delete"}, {"tenant": "default"}])
def test_it_obeys_a_stop(archive, deleted, maria, scope):
    maria.stop(**scope)
    assert (archive.purge(), archive.states["a"]) == (["skipped"], "trashed")
    maria.resume(**scope)
    assert archive.purge() == ["purged"]


def test_it_obeys_the_stop_of_its_own_process(archive, deleted, monkeypatch):
    monkeypatch.setenv("STAYHAND_STOP", "1")
    assert (archive.purge(), archive.states["a"]) == (["skipped"], "trashed")


@pytest.mark.parametrize("meanwhile", ["stopped", "restored"])
def test_each_deletion_is_judged_when_its_turn_comes(archive, maria, clock, meanwhile):
    archive.delete("a"), archive.delete("b")
    clock.advance(hours=72)
    archive.trouble = maria.stop if meanwhile == "stopped" else lambda: archive.revive("b")
    assert archive.purge() == ["purged", "skipped" if meanwhile == "stopped" else "spared"]
    assert archive.states["b"] != "gone"


def test_it_spares_what_a_later_action_touched(archive, deleted):
    archive.revive("a")
    assert (archive.purge(execute=False), archive.purge(), archive.purge()) == (["spared"], ["spared"], [])
    assert (archive.states["a"], archive.gate.restore_data()) == ("live", [{"was": "trashed"}])  # only the revival's


def test_a_second_deletion_gets_a_whole_window_of_its_own(archive, deleted, clock):
    archive.revive("a"), archive.delete("a")
    assert (archive.purge(), archive.states["a"]) == (["spared"], "trashed")
    clock.advance(hours=72)
    assert (archive.purge(), archive.states["a"]) == (["purged"], "gone")


@pytest.mark.parametrize(("happened", "fate"), [(True, "spared"), (False, "purged")])
def test_it_waits_while_a_later_action_is_unknown(archive, deleted, maria, happened, fate):
    archive.trouble = TimeoutError()
    later = archive.revive("a")
    assert archive.purge() == ["skipped"]
    maria.resolve(later.id, happened=happened)
    assert archive.purge() == [fate]


@pytest.mark.parametrize("trouble", [NotDone("locked"), TimeoutError()])
def test_it_leaves_what_someone_tried_to_restore(archive, maria, clock, trouble):
    maria.undo(archive.delete("a").id)
    archive.trouble = trouble
    archive.gate.work()
    clock.advance(hours=72)
    archive.purge()
    assert (archive.states["a"], archive.gate.restore_data()) == ("trashed", [{"was": "live"}])


def test_a_purge_that_finds_the_thing_changed_is_not_tried_again(archive, deleted):
    archive.trouble = NotDone("it was restored by hand")
    assert (archive.purge(), archive.purge(), archive.states["a"]) == (["spared"], [], "trashed")


def test_an_unknown_purge_is_not_tried_again_until_a_person_settles_it(archive, deleted, maria):
    archive.trouble = TimeoutError()
    assert (archive.purge(), archive.purge()) == (["unknown"], [])
    maria.resolve(deleted.id, happened=False)
    assert archive.purge() == ["purged"]


def test_a_gate_without_the_tool_skips_it(archive, deleted, make_gate):
    assert [item.fate for item in make_gate().purge(execute=True)] == ["skipped"]
    assert archive.purge() == ["purged"]


def test_other_actions_lose_their_restore_data_when_their_window_closes(archive, clock):
    archive.publish("a")
    clock.advance(hours=72)
    assert [item.fate for item in archive.gate.purge(execute=True)] == ["forgotten"]
    assert (archive.states["a"], archive.gate.restore_data()) == ("published", [])


@pytest.mark.parametrize(
    ("field", "days", "closes_after"), [("effective_at", 20, 50), ("effective_at", -20, 30), ("undo_until", 2, 2)]
)
def test_the_window_runs_from_the_effective_date(make_gate, clock, field, days, closes_after):
    archive = Archive(make_gate({"tools": {"delete": {"undo_for": "30d"}}}))
    archive.effect = {field: clock.now + timedelta(days=days)}
    assert archive.delete("a").undo_until == clock.now + timedelta(days=closes_after)
    clock.advance(days=closes_after, seconds=-1)
    assert archive.purge() == []
    clock.advance(seconds=1)
    assert archive.purge() == ["purged"]


def test_a_compensation_can_fail_and_be_tried_again_and_is_not_called_a_restoration(archive, maria):
    published, archive.trouble = archive.publish("a"), NotDone("the feed is down")
    maria.undo(published.id)
    archive.gate.work()
    failed = archive.gate.outcome(published.id)
    assert failed.status == "undo_failed" and "Still in effect" in failed.message
    maria.undo(published.id)
    archive.gate.work()
    offset = archive.gate.outcome(published.id)
    assert (offset.status, archive.states["a"]) == ("undone", "live")
    assert "Offset" in offset.message and "restored" not in offset.message
    with pytest.raises(Error, match="it is undone"):
        maria.undo(published.id)


def test_it_waits_for_an_action_that_may_restore_the_thing(make_gate, clock, maria):
    archive = Archive(make_gate({"tools": {"revive": {"route": "approve"}}}))
    archive.delete("a")
    clock.advance(hours=72)
    asked = archive.revive("a")
    assert (archive.purge(), archive.states["a"]) == (["skipped"], "trashed")
    maria.reject(asked.id)
    assert archive.purge() == ["purged"]


def test_a_failed_compensation_keeps_its_restore_data_through_a_purge(archive, maria, clock):
    maria.undo(archive.publish("a").id)
    archive.trouble = NotDone("the site is down")
    archive.gate.work()
    clock.advance(hours=72)
    assert [item.fate for item in archive.gate.purge(execute=True)] == ["skipped"]
    assert archive.gate.restore_data() == [{"was": "live"}]


def test_a_failed_restore_holds_up_erasure_only_while_it_can_be_tried_again(archive, maria, clock):
    archive.effect = {"account": "ann"}
    deleted = maria.undo(archive.delete("a").id)
    archive.trouble = NotDone("the disk is full")
    archive.gate.work()
    with pytest.raises(Error, match="not yet purged"):
        maria.erase("ann")
    clock.advance(hours=72)
    assert maria.erase("ann") == [deleted.id]
