import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted(path.stem for path in Path(__file__).parents[2].glob("examples/frameworks/with_*.py"))


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_refund_waits_for_finance_and_is_made_once(name, monkeypatch, capsys):
    monkeypatch.delenv("EXAMPLE_MODEL", raising=False)
    runpy.run_module(f"examples.frameworks.{name}")
    printed = capsys.readouterr().out
    assert printed.count("Paused: Not done yet: Refund Harbour Logistics") == 1
    assert "Refunds made, in pence: [20000]" in printed


def test_no_example_needs_the_tests():
    sources = list(Path(__file__).parents[2].glob("examples/**/*.py"))
    assert sources and [path.name for path in sources if "from tests" in path.read_text()] == []
