from decimal import Decimal

import pytest

from stayhand import NotDone
from tests.cli.desk import desk, make_desk, words  # noqa: F401
from tests.command_line import stayhand

# ruff: noqa: F811 (imported fixtures)


def test_list_gives_what_needs_attention_in_80_columns(desk):
    waiting, ended = desk.refund(order="o" * 300), desk.call("ping", n=1)
    unknown = desk.call("charge", card="visa")
    out = stayhand("list").out
    assert f"{waiting.id}  awaiting approval, expires in" in out and unknown.id in out and ended.id not in out
    assert "account cus_1" in out and "list --all" in out
    assert max(map(len, out.splitlines())) <= 80
    assert ended.id in stayhand("list", "--all").out


def test_list_filters_and_pages(desk):
    first, second = desk.refund("a"), desk.refund("b", run="other", account="cus_2")
    assert [a["id"] for a in stayhand("list", "--account", "cus_2", "--json").json["actions"]] == [second.id]
    page = stayhand("list", "--limit", 1, "--json").json
    assert [a["id"] for a in stayhand("list", "--before", page["before"], "--json").json["actions"]] == [first.id]
    typo = stayhand("list", "--status", "hled")
    assert typo.code == 2 and "`held`" in typo.err
    assert stayhand("list", "--tenant", "").code == 2


def test_show_gives_a_card_whose_command_approves_it(desk):
    outcome = desk.refund(request="I was charged twice")
    out = stayhand("show", outcome.id).out
    for wanted in ("Refund Ada", "40.00 GBP", "cus_1", "Cannot be undone", "Why it asks", "I was charged twice"):
        assert wanted in out
    approved = stayhand(*next(line for line in out.splitlines() if line.startswith("Yes:")).split()[2:])
    assert approved.code == 0 and "has not run yet" in approved.out and "stayhand worker" in approved.out
    desk.gate.work()
    assert desk.did == [("refund", "ord_7", Decimal(40), "", 1)]
    again = stayhand("approve", outcome.id)
    assert again.code == 1 and "it is done" in again.err


def test_show_says_when_it_cuts(desk):
    outcome = desk.refund(note="line\n" * 100 + "the-end")
    assert "--full" in (out := stayhand("show", outcome.id).out) and "the-end" not in out
    assert "the-end" in stayhand("show", outcome.id, "--full").out


def test_hostile_text_stays_text(desk, monkeypatch):
    hostile = "\x1b[2J[bold]:smile:[/bold]\u202e\rx\nAmount            1.00 GBP"
    outcome = desk.refund(order=hostile, note=hostile, request=hostile)
    stayhand("stop", "--reason", hostile)
    commands = [["list"], ["show", outcome.id], ["audit", "reconstruct", "ticket-1"], ["doctor"]]
    for command in [*commands, ["reject", outcome.id, "--reason", hostile]]:
        out = stayhand(*command).out
        assert "<U+001B>[2J[bold]:smile:[/bold]<U+202E>" in "".join(out.split())
        assert not set(out) & set("\x1b\u202e\r") and "\nAmount            1.00" not in out
    assert stayhand("show", outcome.id, "--json").out.isascii()
    assert "\x1b" not in stayhand("show", hostile).err


def test_approve_checks_the_digest_and_counts_the_quorum(desk):
    outcome = desk.call("wire")
    assert stayhand("approve", outcome.id, "--digest", "0" * 16).code == 1
    assert stayhand("approve", outcome.id, "--top-up", "nan").code == 2
    assert "needs another" in stayhand("approve", outcome.id).out
    assert stayhand("approve", outcome.id, "--as", "omar", "--json").json["status"] == "ready"


def test_a_top_up_lets_the_run_go_on(make_desk):
    desk = make_desk(policy={"budget": {"per_run": 10}, "tools": {"ping": {"route": "run"}}})
    _, over = desk.call("ping", n=1), desk.call("ping", n=2)
    assert over.code == "budget" and stayhand("approve", over.id, "--top-up", 50).code == 0
    assert desk.call("ping", n=3).status == "done"


def test_reject_cancel_and_resolve(desk):
    asked, held = desk.refund(), desk.call("send_email", to="a@example.com", body="hi")
    assert stayhand("reject", asked.id, "--reason", "not ours").code == stayhand("cancel", held.id).code == 0
    assert "rejected by maria: not ours" in desk.gate.outcome(asked.id).message and desk.status(held) == "cancelled"
    assert (stayhand("cancel", held.id).code, stayhand("cancel", "act_0").code) == (1, 2)
    for flag, status in [("--happened", "done"), ("--not-happened", "failed")]:
        unknown = desk.call("charge", card=flag, run=flag, account=flag)
        assert stayhand("resolve", unknown.id).code == 2
        assert stayhand("resolve", unknown.id, flag).code == 0 and desk.status(unknown) == status


def test_edit_keeps_types_and_gives_the_new_action(desk):
    outcome = desk.refund()
    for bad in ("amount", "amont=3", "copies=two"):
        assert stayhand("edit", outcome.id, bad).code == 2
    desk.gate.start()
    declined = stayhand("edit", outcome.id, "amount=lots")
    assert declined.code == 1 and "not applied" in declined.err
    new = stayhand("edit", outcome.id, "amount=19.99", "note=0123", "copies=2", "--json").json["id"]
    stayhand("approve", new)
    assert desk.gate.outcome(new).wait(60).status == "done"
    assert desk.did == [("refund", "ord_7", Decimal("19.99"), "0123", 2)]
    assert stayhand("edit", desk.refund("ord_8").id, "amount=900").code == 1


def test_with_no_worker_an_edit_or_undo_is_only_requested(desk):
    assert "stayhand worker" in stayhand("edit", desk.refund().id, "amount=1").out
    asked = stayhand("undo", desk.call("archive", doc="d").id)
    assert asked.code == 0 and "stayhand worker" in asked.out and "undone" not in asked.out.lower()


@pytest.mark.parametrize(
    ("tool", "error", "code", "said"),
    [
        ("archive", None, 0, "Undone."),
        ("credit", None, 0, "Offset by"),
        ("archive", NotDone("it has changed"), 1, "it has changed"),
        ("archive", OSError("cut off"), 1, "not known"),
    ],
)
def test_undo_waits_for_a_live_worker(desk, tool, error, code, said):
    outcome, desk.undo_error = desk.call(tool, doc="d"), error
    desk.gate.start()
    result = stayhand("undo", outcome.id)
    assert result.code == code and said in words(result.out)
    assert (("restore", "d") in desk.did) == (code == 0)


def test_undo_of_a_run_says_what_is_left(desk):
    desk.call("archive", doc="a"), desk.call("archive", doc="b")
    final, waiting = desk.call("ping", n=1), desk.refund()
    desk.gate.start()
    result = stayhand("undo", "--run", "ticket-1")
    assert result.code == 1 and "2 of 3" in result.out and final.id in result.out.partition("Could not")[2]
    assert desk.did[2:] == [("restore", "b"), ("restore", "a")] and desk.status(waiting) == "cancelled"
    assert stayhand("undo").code == stayhand("undo", "--run", "nope").code == 2


def test_a_long_run_that_is_undone_is_summed_up(desk):
    for number in range(12):
        desk.call("archive", doc=str(number))
    desk.gate.start()
    out = stayhand("undo", "--run", "ticket-1").out
    assert ("12 of 12" in out, out.count("act_"), "And 2 more." in out) == (True, 10, True)


def test_a_call_with_no_preview_or_run_is_named_once(make_gate):
    make_gate(store=None).tool("final", name="send_email")(lambda to: None)("sam")
    assert stayhand("list").out.count("send_email") == 1


@pytest.mark.parametrize(
    ("due", "status"), [("ask", "awaiting_approval"), ("release", "ready"), ("cancel", "cancelled")]
)
def test_stop_and_resume(desk, due, status):
    outcome = desk.refund()
    assert stayhand("stop", "--reason", "a bad deploy").code == stayhand("stop", "--tool", "archive").code - 1 == 0
    assert desk.call("ping", n=1).code == "stopped" and "a bad deploy" in stayhand("list").out
    assert "cannot run until" in stayhand("approve", outcome.id).out
    out = stayhand("resume", "--due", due).out
    assert desk.status(outcome) == status and "resume --tool archive" in out.partition("Still in force")[2]


@pytest.mark.parametrize(("option", "right"), [("--gate", "desk"), ("--tool", "refund"), ("--tenant", "acme")])
def test_a_typo_does_not_look_like_a_stop(desk, option, right):
    desk.refund()
    typo = stayhand("stop", option, right + "x")
    assert typo.code == 1 and "STOPPED NOTHING" in typo.err and f"`{right}`" in typo.err and "Stopped" not in typo.out
    assert stayhand("stop", option, right).code == 0


def test_resume_resets_a_limit_only_when_told(desk):
    desk.call("ping", n=1), desk.call("ping", n=2)
    assert "not reset" in stayhand("resume").out and desk.call("ping", n=3).status == "refused"
    assert stayhand("resume", "--reset-limits", "--json").json["remaining"] == []
    assert desk.call("ping", n=4).status == "done" and stayhand("resume").code == 1


def test_a_mistyped_store_is_not_created(tmp_path):
    assert stayhand("stop", "--store", tmp_path / "typo.db").code == 2 and not (tmp_path / "typo.db").exists()
