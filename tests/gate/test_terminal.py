import getpass
import sys

import pexpect
import pytest

from stayhand import Operator
from tests.gate.shop import run_script, write_script
from tests.waiting import PATIENCE

APP = """
import asyncio, signal
from stayhand import Effect, Gate
signal.signal(signal.SIGINT, signal.default_int_handler)
gate, seats = Gate("mailer", ask="terminal"), {seats}

@gate.tool("final", preview=lambda: Effect(affected={{"seats": seats.pop(0) if len(seats) > 1 else seats[0]}}))
{define} send(to: str):
    print("SENT", to)

for to in {to!r}:
    print("STATUS", {call}.status)
"""
BOTH = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


def app(is_async=False, to=("ana",), seats=(45,)):
    define, call = ("async def", "asyncio.run(send(to))") if is_async else ("def", "send(to)")
    return APP.format(define=define, call=call, to=to, seats=list(seats))


@pytest.fixture
def start(tmp_path):
    started = []

    def spawn(**options):
        script = write_script(tmp_path, app(**options))
        started.append(pexpect.spawn(sys.executable, [script], encoding="utf-8", timeout=PATIENCE))
        started[-1].expect_exact("Approve?")
        return started[-1]

    yield spawn
    for terminal in started:
        terminal.close(force=True)


def cards():
    with Operator("maria") as maria:
        return maria.actions()


@BOTH
def test_yes_runs_it_and_records_who_said_so(start, is_async):
    terminal = start(is_async=is_async)
    assert "ana" in terminal.before and "45" in terminal.before
    terminal.sendline("y")
    shown = terminal.read()
    assert (shown.count("SENT"), "STATUS done" in shown) == (1, True)
    assert cards()[0].approved_by == [getpass.getuser()]


@pytest.mark.parametrize(
    ("keys", "status"), [("No\n", "rejected"), ("l\n", "awaiting_approval"), ("\x04", "awaiting_approval")]
)
def test_any_other_answer_runs_nothing(start, keys, status):
    terminal = start()
    for unclear in ("", "yeah no"):
        terminal.sendline(unclear)
        terminal.expect_exact("Approve?")
    terminal.send(keys)
    shown = terminal.read()
    assert f"STATUS {status}" in shown and "SENT" not in shown


@BOTH
def test_ctrl_c_at_the_question_ends_the_program_and_decides_nothing(start, is_async):
    terminal = start(is_async=is_async)
    terminal.sendintr()
    assert "KeyboardInterrupt" in terminal.read()
    assert [card.status for card in cards()] == ["awaiting_approval"]


def test_a_key_pressed_twice_does_not_approve_the_next_request_unseen(start):
    terminal = start(to=("ana", "ben"))
    terminal.send("y\ny\n")
    terminal.expect_exact("Approve?")
    terminal.sendline("n")
    assert "STATUS rejected" in terminal.read()


def test_a_change_during_the_question_is_asked_about_afresh(start):
    terminal = start(seats=(45, 450))
    terminal.sendline("y")
    terminal.expect_exact("Approve?")
    assert "45 → 450" in terminal.before and "SENT" not in terminal.before


def test_the_models_text_cannot_repaint_the_question(start):
    shown = start(to=("ana\x1b[2J\u202e",)).before
    assert "\x1b[2J" not in shown and "\u202e" not in shown


def test_piped_input_is_not_a_person(tmp_path):
    ended = run_script(tmp_path, app(), input="y\n")
    assert (ended.stdout, "no terminal" in ended.stderr) == ("STATUS awaiting_approval\n", True)


def test_a_read_whose_preview_is_uncertain_is_put_to_the_terminal(tmp_path):
    source = """
        from stayhand import Effect, Gate
        gate = Gate("reader", ask="terminal")
        look = gate.tool("read", name="look", preview=lambda: Effect(uncertain=True))(lambda: "the file")
        print("GOT", look())
    """
    with pexpect.spawn(sys.executable, [write_script(tmp_path, source)], timeout=PATIENCE) as terminal:
        terminal.expect_exact("Approve?")
        terminal.sendline("y")
        terminal.expect_exact("GOT the file")
