import io
import os
import sys
from contextlib import closing
from pathlib import Path

import pexpect
import pytest

from stayhand.console import create_app
from stayhand.ledger.store import Ledger
from tests.command_line import stayhand
from tests.console.conftest import visitor

PASSWORD = "correct horse battery"


@pytest.fixture
def browser():
    with closing(Ledger()) as ledger:
        yield visitor(create_app(ledger))


def signs_in(browser, password):
    return browser.post("/signin", data={"name": "maria", "password": password}).status_code == 303


def test_a_users_life(browser, monkeypatch):
    assert "users add" in stayhand("users", "list").out
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{PASSWORD}\r\nanother long password\n"))
    assert stayhand("users", "add", "Maria", "--role", "approver", "--tenant", "acme").code == 0
    assert signs_in(browser, PASSWORD)
    token = stayhand("users", "token", "maria").out.strip()
    bearer = {"Authorization": f"Bearer {token}"}
    assert browser.get("/api/v1/me", headers=bearer).json()["role"] == "approver"
    assert stayhand("users", "list").out == "maria  approver, acme; password; 1 token\n"
    assert stayhand("users", "add", "maria", "--role", "admin", "--no-password").code == 1
    assert stayhand("users", "password", "maria").code == 0
    assert not signs_in(browser, PASSWORD) and signs_in(browser, "another long password")
    stored = b"".join(path.read_bytes() for path in Path(os.environ["STAYHAND_STORE"]).parent.glob("default.db*"))
    assert b"$argon2id$" in stored and PASSWORD.encode() not in stored and token.encode() not in stored
    assert stayhand("users", "remove", "maria").code == 0
    assert browser.get("/api/v1/me", headers=bearer).status_code == 401
    assert stayhand("users", "list", "--json").json == []
    assert "user_removed" in stayhand("audit", "export").out and stayhand("audit", "verify").code == 0


def test_bad_input_adds_nobody(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("short\n"))
    for arguments in (["add", "maria"], ["add", " "], ["add", "x", "--no-password", "--tenant", ""], ["token", "x"]):
        assert stayhand("users", *arguments).code == 2
    assert stayhand("users", "list", "--json").json == []


def test_someone_in_the_settings_can_be_given_a_token_and_removed(tmp_path, monkeypatch):
    (tmp_path / "settings.yaml").write_text("people: {omar: {role: approver}}")
    monkeypatch.setenv("STAYHAND_SETTINGS", str(tmp_path / "settings.yaml"))
    assert stayhand("users", "token", "omar").code == 0
    assert stayhand("users", "list", "--json").json[0]["tokens"] == 1
    assert stayhand("users", "remove", "omar").code == 0
    assert stayhand("users", "list", "--json").json == []


def test_a_terminal_asks_twice_and_shows_nothing(browser):
    child = pexpect.spawn(sys.executable, ["-m", "stayhand", "users", "add", "maria"], encoding="utf-8", timeout=120)
    child.logfile_read = shown = io.StringIO()
    for prompt in ("Password", "Repeat"):
        child.expect(prompt)
        child.waitnoecho()
        child.sendline(PASSWORD)
    child.expect(pexpect.EOF)
    assert PASSWORD not in shown.getvalue() and signs_in(browser, PASSWORD)


def test_adding_someone_from_the_settings_keeps_their_role(tmp_path):
    settings = tmp_path / "people.yaml"
    settings.write_text("people: {omar: {role: approver}, ines: {role: approver}}")
    add = ("users", "add", "--no-password", "--settings", settings)
    assert stayhand(*add, "Omar").out.strip() == "Added omar: approver, every tenant."
    assert "only the role approver" in stayhand(*add, "ines", "--role", "admin").out
    assert "viewer" in stayhand(*add, "vic").out
