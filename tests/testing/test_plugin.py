"""The plugin as a user's suite meets it: through its entry point, in a pytest of its own."""

import os
from pathlib import Path

pytest_plugins = ["pytester"]

APP = """
from stayhand import Gate

rule = {"route": "hold", "limits": [{"calls": 1, "per": "all", "within": "24h"}]}
gate = Gate("mailer", policy={"tools": {"send": rule}})
sent = []

@gate.tool("final", check=lambda action: True)
def send(to: str):
    sent.append(to)
"""


def test_a_module_level_gate_starts_afresh_in_each_test_and_is_put_back(pytester):
    pytester.makepyfile(
        app=APP,
        test_app="""
        import os
        import pytest
        from app import gate, send, sent

        @pytest.mark.parametrize("to", ["a", "b"])
        def test_within_the_limit(stayhand_isolate, stayhand_clock, to):
            stayhand_isolate(gate)
            assert send(to).status == "held"
            assert send("another").code == "limit"
            stayhand_clock.advance(seconds=90)
            gate.work()
            assert sent[-1] == to

        def test_put_back():
            assert gate.ledger.location == os.environ["STAYHAND_STORE"]

        def test_a_new_gate(stayhand_sandbox):
            ping = stayhand_sandbox.gate.tool("final", name="ping")(lambda: "pong")
            assert stayhand_sandbox.approve(ping()).result == "pong"
        """,
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=4)
    assert not Path(os.environ["STAYHAND_STORE"]).exists()


def test_a_failed_check_fails_the_test_in_plain_words(pytester):
    pytester.makepyfile(
        app=APP,
        test_app="""
        from app import send, sent
        from stayhand.testing import check

        def test_send():
            check(send, {"to": "a"}, state=lambda: sent, reset=sent.clear)
        """,
    )
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E * failed * timeout before the effect: the request never arrived*"])


def test_a_suite_that_asks_for_nothing_is_unchanged(pytester):
    pytester.makepyfile("""
        import sys

        def test_untouched(request):
            assert not [name for name in request.fixturenames if "stayhand" in name]
            assert "stayhand.testing.plugin" in sys.modules
            assert not {"stayhand.gate", "stayhand.ledger", "stayhand.policy", "apsw"} & sys.modules.keys()
        """)
    pytester.runpytest_subprocess("-W", "error").assert_outcomes(passed=1)
