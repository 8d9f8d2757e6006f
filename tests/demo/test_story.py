import json
import re
import shlex
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

from tests.command_line import stayhand
from tests.notify import peers
from tests.waiting import eventually

mailbox = peers.mailbox


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch, request):
    if "store" in request.fixturenames:
        request.getfixturevalue("store")  # first, since PostgreSQL's own user cannot enter tmp_path
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def billing(told, sql):
    with closing(sqlite3.connect(Path(told["folder"]) / "billing.db")) as database:
        return database.execute(sql).fetchall()


def test_the_story_shows_each_control_at_work():
    told = stayhand("demo", "--json").json
    assert [outcome.get("code") or outcome["status"] for outcome in told["outcomes"]] == [
        *("done", "undone", "done"),
        *("policy", "cancelled", "policy"),
        *("out_of_scope", "recipient_not_in_scope"),
        "halted",
        *("policy", "done"),
        *("budget", "done"),
        "done",
        *("policy", "policy"),
    ]
    assert "Sam Carver" in told["outcomes"][0]["message"]


def test_the_billing_database_holds_only_what_was_meant():
    told = stayhand("demo", "--json").json
    cancelled = "SELECT id, origin, decision_tier, approved_by FROM subscriptions WHERE cancel_at = period_end"
    assert billing(told, cancelled) == [
        ("sub_1", "agent", "monthly", None),
        ("sub_12", "agent", "annual_or_large", "maria"),
    ]
    assert billing(told, "SELECT subject FROM sent_mail") == [("Your renewal date",)]
    assert billing(told, "SELECT COUNT(*), SUM(pence) FROM refunds") == [(11, 5500)]
    assert billing(told, "SELECT * FROM notes") == []


def test_it_says_that_the_agent_is_scripted_and_leaves_the_users_ledger_alone(tmp_path):
    assert "The agent is a script" in stayhand("demo").out
    assert not (tmp_path / "default.db").exists()


def test_it_tells_the_same_story_again_in_one_ledger(store):
    first, second = (stayhand("demo", "--json", "--store", store).json["outcomes"] for _ in range(2))
    assert [outcome["status"] for outcome in first] == [outcome["status"] for outcome in second]
    assert not any(outcome.get("repeat") for outcome in second)


def test_what_it_leaves_waiting_can_be_approved_and_carried_out():
    told = stayhand("demo", "--json").json
    assert stayhand("approve", told["outcomes"][-1]["id"], "--as", "maria", "--store", told["store"]).code == 0
    worker = ["worker", "stayhand.demo.app:gate", "--once", "--store", told["store"]]
    subprocess.run([sys.executable, "-m", "stayhand", *worker], check=True)
    assert billing(told, "SELECT pence FROM refunds WHERE order_id = 'ord_13'") == [(24000,)]


def test_it_ends_with_a_command_for_a_console_in_which_what_waits_can_be_carried_out():
    _, *arguments = shlex.split(stayhand("demo").out.splitlines()[-1])
    command = [sys.executable, "-m", "stayhand", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as console:
        try:
            link = next(line.strip() for line in console.stdout if line.startswith("  http"))
            with httpx2.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
                queue = browser.post(link)
                waiting = re.findall(r'href="(/actions/\w+)"', queue.text)
                assert len(waiting) == 2
                for url in map(queue.url.join, waiting):
                    fields = dict(re.findall(r'name="(csrf|digest)" value="(.*?)"', browser.get(url).text))
                    assert browser.post(f"{url}/approve", data=fields).status_code == 200
                    eventually(lambda url=url: 'class="pill done"' in browser.get(url).text)
        finally:
            console.terminate()


def test_it_sends_nothing_to_the_users_own_channels(mailbox, tmp_path, monkeypatch):
    settings = tmp_path / "settings.yaml"
    settings.write_text(json.dumps(mailbox.settings | {"notify": {"page": "oncall@example.com"}}))
    monkeypatch.setenv("STAYHAND_SETTINGS", str(settings))
    assert stayhand("demo").code == 0
    assert mailbox.received == []
