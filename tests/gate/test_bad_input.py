import functools
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BeforeValidator

from stayhand import BadInput, Blocked, Effect, PolicyError
from tests.gate.desk import Desk, fate, sqlite_only

MIB = 1024 * 1024


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 1)


def looped():
    loop = []
    loop.append(loop)
    return loop


@pytest.fixture
def gate(make_gate):
    gate = make_gate({"default": "run"})

    @gate.tool("final")
    def keep(value=None, amount: Decimal = Decimal(1), count: int = 1):
        return value

    return gate


@sqlite_only
@pytest.mark.parametrize("arguments", ['{"value": ', "null", "[]", "", " ", b"\xff", None, [], 7, {1: 2}])
def test_arguments_that_cannot_be_read_are_never_taken_for_none(gate, arguments):
    outcome = gate.call("keep", arguments)
    assert (outcome.status, outcome.code) == ("refused", "invalid_arguments")


@sqlite_only
@pytest.mark.parametrize(
    ("args", "kwargs", "words"),
    [
        ((), {}, "`order` is missing"),
        (("o1",), {"amont": 1}, "did you mean `amount`"),
        (("o1",), {"amount": "lots"}, "`amount`"),
        (("o1",), {"order": "o2"}, "given twice"),
        (("o1", 1, "GBP", "", 5), {}, "positional"),
    ],
)
def test_wrong_arguments_get_an_outcome_that_says_what_to_correct(make_gate, args, kwargs, words):
    outcome = Desk(make_gate).refund(*args, **kwargs)
    assert outcome.code == "invalid_arguments"
    assert words in outcome.message


@sqlite_only
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: {"value": "x" * (16 * MIB + 1)}, "16 MiB"),
        (lambda: {"value": ["é" * MIB] * 9}, "16 MiB"),
        (lambda: '{"value": "' + "x" * 16 * MIB + '"}', "16 MiB"),
        (lambda: "{}" + " " * 16 * MIB, "16 MiB"),
        (lambda: {"value": nested(65)}, "deeper than 64"),
        (lambda: {"value": looped()}, "deeper than 64"),
        (lambda: '{"value": ' + "[" * 100_000 + "]" * 100_000 + "}", "deeper than 64"),
    ],
)
def test_arguments_too_large_or_deep_get_a_short_clear_refusal(gate, make, words):
    outcome = gate.call("keep", make())
    assert outcome.code == "invalid_arguments"
    assert words in outcome.message
    assert len(str(outcome)) < 500


@sqlite_only
@pytest.mark.parametrize("make", [lambda: "x" * (16 * MIB - 100), lambda: nested(64)], ids=["large", "deep"])
def test_arguments_just_within_the_bounds_run(gate, make):
    assert gate.call("keep", {"value": make()}).status == "done"


@sqlite_only
@pytest.mark.parametrize("make", [lambda: ["x" * MIB] * 17, lambda: nested(65)], ids=["large", "deep"])
def test_arguments_too_large_or_deep_are_refused_before_they_are_validated(gate, make):
    validated = []

    @gate.tool("final")
    def store(rows: Annotated[list, BeforeValidator(lambda rows: validated.append(1) or rows)]): ...

    assert (store(make()).code, validated) == ("invalid_arguments", [])


@sqlite_only
@pytest.mark.parametrize(
    "arguments",
    [
        {"amount": "1e9999999"},
        {"\ud800": 1},
        {"value": "\ud800"},
        {"value": {"\ud800": 1}},
        {"value": float("nan")},
        {"count": 10**2000},
    ],
    ids=range(6),
)
def test_odd_arguments_get_a_refusal_not_an_exception(gate, arguments):
    assert "invalid_arguments" in str(gate.call("keep", arguments))


@pytest.mark.parametrize(
    "value",
    ["'); DROP TABLE actions; -- %s ? {actions}", "a\0b", {"$": "decimal", "v": "x"}, 10**30, nested(60)],
    ids=range(5),
)
def test_awkward_values_are_stored_and_come_back_as_they_were(gate, maria, value):
    outcome = gate.call("keep", {"value": value})
    assert gate.outcome(outcome.id).result == maria.show(outcome.id).arguments["value"] == value


def test_quotes_in_an_id_and_wildcards_in_a_search_stay_text(gate, maria):
    name = "o'brien' OR '1' = '1"
    with gate.run(id=name, tenant=name):
        theirs = gate.call("keep", {"value": "100% a_b"})
    with gate.run():
        gate.call("keep", {"value": "1000 a-b"})
    for search in ({"run": name}, {"tenant": name}, {"text": "100% a"}, {"text": " a_b"}):
        assert [card.id for card in maria.actions(**search)] == [theirs.id]


@pytest.mark.parametrize("name", ["kep", "", "a\0b", "\ud800", "x" * 10_000], ids=range(5))
def test_an_unknown_tool_or_action_is_refused(gate, name):
    assert fate(gate.call(name, {})) == fate(gate.call("action_status", {"action_id": name})) == "out_of_scope"


def test_a_result_over_a_mebibyte_reaches_its_caller_whole_and_is_stored_cut(gate):
    text = "é" * MIB
    outcome = gate.call("keep", {"value": text})
    assert outcome.result == outcome.to_dict()["result"] == text
    stored = gate.outcome(outcome.id)
    assert stored.to_dict()["result_cut"]
    assert text.startswith(stored.result)
    assert 0 < len(stored.result.encode()) <= MIB


@sqlite_only
@pytest.mark.parametrize(("size", "cut"), [(MIB, False), (MIB + 1, True)])
def test_a_result_is_cut_only_if_its_json_is_over_a_mebibyte(gate, size, cut):
    text = "x" * (size - len('""'))
    stored = gate.outcome(gate.call("keep", {"value": text}).id)
    assert (stored.result != text, "result_cut" in stored.to_dict()) == (cut, cut)


@sqlite_only
def test_invisible_and_direction_changing_characters_are_made_visible_to_an_approver(make_gate, maria):
    outcome = Desk(make_gate, {"default": "approve"}).refund("o1\u202e\x1b[2J", note="a\u200bb\rStatus done")
    card = str(maria.show(outcome.id))
    assert not set(card) & set("\u202e\x1b\u200b\r")
    assert "<U+202E>" in card
    assert "<U+200B>" in card
    assert "o1<U+202E><U+001B>" in maria.show(outcome.id).headline


@sqlite_only
def test_a_policy_error_names_the_file_the_line_and_the_nearest_valid_key(make_gate, tmp_path):
    (tmp_path / "policy.yaml").write_text("tools:\n  refund:\n    limts: []\n")
    with pytest.raises(PolicyError, match=r"policy\.yaml\D+3\b.*`limits`"):
        make_gate(tmp_path / "policy.yaml")


ALIASES = "a0: &a0 [xxxxxxxx]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@sqlite_only
@pytest.mark.parametrize(
    "text",
    [f"policy: {'x' * MIB}", f"default: run\n#{'x' * MIB}\nlimits: []", ALIASES],
    ids=["plain", "comment", "aliases"],
)
def test_a_policy_over_a_mebibyte_is_refused(make_gate, tmp_path, text):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(PolicyError, match="1 MiB"):
        make_gate(tmp_path / "policy.yaml")


@sqlite_only
def test_a_policy_of_a_mebibyte_is_read_to_its_end(make_gate, tmp_path):
    (tmp_path / "policy.yaml").write_bytes(b"\npolicy: last".rjust(MIB, b"#"))
    assert make_gate(tmp_path / "policy.yaml").policy.version == "last"


@sqlite_only
@pytest.mark.parametrize("run", [{"tenant": None}, {"account": ""}, {"id": "a\nb"}, {"grant": "T-1"}])
def test_a_run_that_names_nobody_properly_is_an_error(gate, run):
    with pytest.raises(BadInput, match=next(iter(run))):
        gate.run(**run)


@sqlite_only
def test_an_unreachable_ledger_never_means_run(make_gate, tmp_path):
    (tmp_path / "notes.txt").write_text("This is no database. " * 100)
    desk = Desk(make_gate, store=str(tmp_path / "notes.txt"))
    assert (fate(desk.refund("o1")), desk.did) == ("ledger_unavailable", [])
    with pytest.raises(Blocked):
        desk.look("o1")


def test_a_ledger_migrated_under_a_running_process_is_refused(make_gate, clock):
    desk = Desk(make_gate, {"tools": {"send": {"route": "hold"}}})
    desk.send("ann@example.org")
    desk.gate.ledger.transact(None, lambda session: session.write("UPDATE {format} SET version = 99"))
    assert desk.refund("a").code == desk.gate.call("look", {"order": "a"}).code == "ledger_unavailable"
    clock.advance(minutes=2)
    desk.gate.work()
    assert desk.did == []


@sqlite_only
@pytest.mark.parametrize("field", ["summary", "facts", "changes", "details", "restore"])
def test_an_effects_field_that_is_too_large_is_named(gate, field):
    large = "x" * (16 * MIB + 1)
    effect = Effect(**{field: {"notes": large} if field == "facts" else large})
    outcome = gate.tool("final", name="act", preview=lambda: effect)(lambda: None)()
    assert (outcome.code, f"`{field}`: it is larger than 16 MiB" in outcome.message) == ("preview_failed", True)
