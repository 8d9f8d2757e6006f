import io
import json
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx2
import pytest

from stayhand import Gate, Operator
from tests.command_line import stayhand
from tests.notify import peers
from tests.waiting import eventually

mailbox, listen = peers.mailbox, peers.listen

COMMAND = [sys.executable, "-m", "stayhand", "console", "--port", "0"]
APP = """
import pathlib, time
from stayhand import Gate

gate = Gate("slow", worker=False)

@gate.tool("final")
def job():
    pathlib.Path("started").touch()
    while not pathlib.Path("finish").exists():
        time.sleep(0.02)

if __name__ == "__main__":
    job()
"""


@contextmanager
def serving(last_line, *options):
    with subprocess.Popen([*COMMAND, *options], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            printed = ""
            while last_line not in printed:
                line = process.stdout.readline()
                assert line, printed
                printed += line
            with httpx2.Client(trust_env=False, timeout=60, follow_redirects=True) as browser:
                yield process, re.findall(r"http://127\.0\.0\.1:\S+", printed), browser
        finally:
            process.kill()


def test_a_lone_user_approves_and_the_worker_finishes_before_shutdown(tmp_path, monkeypatch):
    (tmp_path / "slow_app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "slow_app.py"], check=True, capture_output=True)
    with (
        Operator("test") as operator,
        serving("/signin/link/", "--as", "sam", "--gate", "slow_app:gate") as (process, (home, link), browser),
    ):
        (card,) = operator.actions()
        assert browser.get(home).url.path == "/signin"
        csrf = re.search(r'name="csrf" value="(\w+)"', browser.post(link).text)[1]
        browser.post(f"{home}actions/{card.id}/approve", data={"csrf": csrf, "digest": card.digest}).raise_for_status()
        while not (tmp_path / "started").exists():
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        with pytest.raises(httpx2.TransportError):
            while browser.get(home):
                time.sleep(0.05)
        (tmp_path / "finish").touch()
        assert (process.stdout.read(), process.wait()) == ("", 0)
        assert (operator.peek(card.id).status, operator.peek(card.id).approved_by) == ("done", ["sam"])


def test_a_team_gets_no_link_and_is_served_under_the_public_path(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("correct horse battery\n"))
    monkeypatch.setenv("STAYHAND_PUBLIC_URL", "http://desk.example/ops")
    stayhand("users", "add", "maria")
    with serving("People sign in at http://desk.example/ops/") as (process, (home,), browser):
        page = browser.post(f"{home}signin", data={"name": "maria", "password": "correct horse battery"})
        assert page.url.path == "/ops/" and "maria</strong>, viewer" in page.text
        assert browser.get(f"{home}static/console.css").status_code == 200
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 0)


def test_it_refuses_to_face_the_network_with_nobody_to_sign_in(monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    refused = stayhand("console", "--host", "0.0.0.0")
    assert refused.code == 2 and "users add" in refused.err


def test_a_port_in_use_gives_one_line_and_no_link():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = stayhand("console", "--port", taken.getsockname()[1])
    assert (refused.code, refused.out) == (1, "") and "--port" in refused.err


def test_it_delivers_for_a_gate_that_has_exited_and_past_a_dead_destination(mailbox, listen, tmp_path):
    live, dead = listen(), listen()
    dead.status = 500
    notify = {"approval": [dead.url, live.url, "ops@example.com"]}
    settings = tmp_path / "settings.yaml"
    settings.write_text(json.dumps(mailbox.settings | {"webhook_secret": peers.SECRET, "notify": notify}))
    with serving("/signin/link/", "--settings", settings) as (process, _, _):
        with Gate("desk", worker=False) as gate:
            asked = gate.tool("final", name="job")(lambda: None)()
        eventually(lambda: live.requests and dead.requests and mailbox.received)
        process.send_signal(signal.SIGTERM)
        assert "it answered 500" in process.stdout.read() and process.wait() == 0
    assert [json.loads(request.body)["data"]["id"] for request in live.requests] == [asked.id]
    assert [f"{peers.PUBLIC_URL}/actions/{asked.id}" in mail.text for mail in mailbox.received] == [True]
    assert "it answered 500" in " ".join(stayhand("doctor").out.split())
