"""The examples in the README and the docs really run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from stayhand.policy.loading import load_policy

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def is_policy(language, title):
    return language == "yaml" and "settings" not in title and "tokens" not in title


def pages_with(wanted):
    chosen = [page for page in PAGES if any(wanted(*block) for block in BLOCK.findall(page.read_text("utf-8")))]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pages_with(lambda language, title, _: language == "python" and not title)
def test_the_python_examples_run_in_order(page, tmp_path):
    script = []
    for language, title, code in BLOCK.findall(page.read_text("utf-8")):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(code, "utf-8")
        elif language == "python":
            script.append(code)
    (tmp_path / "example.py").write_text("\n".join(script), "utf-8")
    ran = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr


@pages_with(lambda language, title, _: is_policy(language, title))
def test_the_policy_examples_load(page, tmp_path):
    for language, title, code in BLOCK.findall(page.read_text("utf-8")):
        if is_policy(language, title):
            (tmp_path / "policy.yaml").write_text(code, "utf-8")
            assert load_policy(tmp_path / "policy.yaml").content != "{}"


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("README.md", "a shell and the same credentials, or with write access to the ledger, can go round it"),
        ("README.md", "Undo restores your state, not the world's"),
        ("README.md", "Without it the promise is at most once"),
        ("docs/guarantees.md", "A held delete could have been cancelled only if that tool was gated"),
    ],
)
def test_the_docs_say_what_it_cannot_do(page, words):
    assert words in " ".join((ROOT / page).read_text("utf-8").split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?![a-z]+:|#)([^)#]+)", re.sub(r"`[^`\n]*`", "", text))
    assert [target for target in targets if not (page.parent / target).exists()] == []
