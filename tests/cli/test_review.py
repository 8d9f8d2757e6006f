import sys

import pytest

from tests.command_line import stayhand

APP = """
from stayhand import Gate
gate = Gate("app", policy={"tools": {"post": {"review": {"seen_by": "a | b\\n<i>\\x1b[2J"}}}})
empty = Gate("empty")

@gate.tool("final")
def post(text: str): ...

@gate.tool("read")
def look(): ...
"""


@pytest.fixture(autouse=True)
def app(tmp_path, monkeypatch):
    (tmp_path / "reviewed_app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    sys.modules.pop("reviewed_app", None)


def test_a_gap_fails_with_its_fix(tmp_path):
    result = stayhand("review", "reviewed_app:gate")
    assert result.code == 1
    assert "post: Set tools.post.review.offsets" in result.out
    assert "\x1b[2J" not in result.out
    assert not (tmp_path / "default.db").exists()


def test_json():
    found = stayhand("review", "reviewed_app:gate", "--json").json
    assert not found["ok"]
    assert [gap["question"] for gap in found["gaps"]] == ["offsets", "one_call", "ceiling", "paged"]
    assert found["tools"][0]["worst_case"]["one_call"]["unattended"]["calls"] == 0


def test_text_stays_text_in_markdown():
    out = stayhand("review", "reviewed_app:gate", "--markdown").out
    assert r"| Who sees it at once? | a \| b<br>\<i\>\<U+001B\>\[2J |" in out


@pytest.mark.parametrize("name", ["reviewed_app:empty", "reviewed_app:gaet", "reviewed_app"])
def test_nothing_to_review_is_no_pass(name):
    assert stayhand("review", name).code == 2
