"""Cases where what was true of a call when it was made has stopped being true."""

from stayhand import Effect


def test_cancelling_one_mail_keeps_its_held_rewording_from_going_out_unattended(make_gate, maria, clock):
    gate, sent = make_gate({"default": "hold"}), []
    send = gate.tool("final", name="send", preview=lambda to: Effect(recipients=[to]))(lambda to, body: sent.append(to))
    with gate.run():
        first, reworded, _ = send("ann@example.com", "a"), send("ann@example.com", "b"), send("bob@example.com", "a")
    maria.cancel(first.id)
    clock.advance(seconds=90)
    gate.work()
    assert (gate.outcome(reworded.id).code, sent) == ("overruled", ["bob@example.com"])
    maria.approve(reworded.id)
    clock.advance(seconds=90)
    gate.work()
    assert sent == ["bob@example.com", "ann@example.com"]


def test_a_reused_call_id_does_not_swallow_tomorrows_call_in_a_run_that_never_ends(make_gate, clock):
    gate = make_gate({"default": "run"})
    gate.tool("final", name="report")(lambda: None)
    repeats = []
    for hours in (0, 23, 2):
        clock.advance(hours=hours)
        repeats.append(gate.call("report", {}, call_id="call_0").repeat)
    assert repeats == [False, True, False]


def test_a_final_call_of_an_undoable_tool_is_not_run_twice(make_gate):
    tiers = [{"when": "args.hard", "kind": "final", "route": "run"}, {"route": "run"}]
    gate, calls = make_gate({"tools": {"drop": {"tiers": tiers}}}), []
    drop = gate.tool("undoable", name="drop", undo=print)(lambda hard: calls.append(hard))
    for hard in (False, False, True, True):
        drop(hard)
    assert calls == [False, False, True]
