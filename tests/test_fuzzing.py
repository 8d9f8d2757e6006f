"""The parsers written here: any input gives the right value or a refusal. FUZZ_EXAMPLES lengthens the search."""

import asyncio
import json
import os
import shlex
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import httpx2
import msgspec
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stayhand.documents.source import Source
from stayhand.evidence.importing_values import read_duration, read_instant
from stayhand.evidence.recordings import read_runs
from stayhand.hook.shell import parse
from stayhand.hook.wrappers import Reading
from stayhand.mcp import remote, wire
from stayhand.mcp.screening import screen
from stayhand.model.addresses import parse_addresses
from stayhand.model.errors import BadInput
from stayhand.model.instants import SECOND, parse_duration, to_instant
from stayhand.model.run import Run
from stayhand.model.values import canonical, encode, for_rules, pack, shown, unpack
from stayhand.policy.engine import cel
from stayhand.policy.expressions import Expression, Inputs
from stayhand.policy.hosts import hosts
from stayhand.policy.loading import load_policy
from stayhand.settings import load_settings

fuzz = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 60)))


def soup(*tokens):
    """Text made of a format's own pieces, which gets further into a parser than random characters do."""
    piece = st.sampled_from(tokens)
    return st.lists(st.one_of(piece, piece, piece, st.text(max_size=2)), max_size=14).map("".join)


def trees(keys, words):
    leaves = st.none() | st.booleans() | st.integers() | st.sampled_from(words)
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(keys), inner), max_leaves=12
    )


SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@fuzz
@given(st.dictionaries(st.sampled_from(list(SECONDS)), st.integers(1, 999), min_size=1), st.sampled_from(["", " "]))
def test_a_duration_is_the_sum_of_its_parts(parts, gap):
    text = gap.join(f"{count}{gap}{unit}" for unit, count in parts.items())
    assert parse_duration(text) == sum(count * SECONDS[unit] * SECOND for unit, count in parts.items())


@fuzz
@given(soup(*"0159.,: -+eE", "ms", "s", "m", "h", "d", "min", "hours", "000", "9" * 400), st.booleans())
def test_any_duration_is_read_or_refused(text, grouped):
    with suppress(BadInput):
        assert parse_duration(text) > 0
    with suppress(BadInput):
        assert 0 <= read_duration(text, "minutes", points_may_group=grouped) <= 366 * 86_400 * SECOND


SPELLINGS = {
    "%Y-%m-%d %H:%M:%S": None,
    "%Y/%m/%d %H:%M:%S": None,
    "%d/%m/%Y %H:%M:%S": "day-first",
    "%d.%m.%y %H:%M:%S": "day-first",
    "%m/%d/%Y %I:%M:%S %p": "month-first",
    "%d-%b-%y %H:%M:%S": None,
    "%d %B %Y, %H:%M:%S": None,
    "%a, %b %d, %Y %I:%M:%S %p": None,
}


@fuzz
@given(
    st.integers(1_100_000_000, 1_900_000_000),
    st.integers(-22, 26).map(lambda halves: timezone(timedelta(minutes=30 * halves))),
    st.sampled_from(list(SPELLINGS)),
    st.sampled_from(["", " %z", " GMT%z"]),
)
def test_an_exported_date_is_read_as_the_instant_that_was_written(seconds, zone, spelling, offset):
    moment = datetime.fromtimestamp(seconds, zone)
    text = moment.strftime(spelling + offset)
    assert read_instant(text, SPELLINGS[spelling], UTC if offset else zone) == to_instant(moment)


@fuzz
@given(soup(*"0129/.-:+ TZ,", "2027", "31", "12", "Jan", "pm", "GMT", "CST", "2027-01-31 ", "09:30", "+99", "9" * 30))
def test_any_date_is_read_or_refused(text):
    with suppress(BadInput):
        assert -86_400 * SECOND < read_instant(text, None, UTC) < 10**16


HASHABLE = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.decimals(allow_nan=False),
    st.text(max_size=3) | st.sampled_from(["$", "v", "map", "decimal"]),
    st.binary(max_size=4),
    st.dates() | st.times() | st.timedeltas() | st.uuids(),
    st.datetimes(timezones=st.none() | st.just(UTC)),
)
VALUES = st.recursive(
    HASHABLE,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(HASHABLE, inner) | st.sets(HASHABLE),
    max_leaves=8,
)


@fuzz
@given(VALUES)
def test_a_packed_value_comes_back_from_json_as_it_was(value):
    packed = pack(value, exact=True)
    stored = msgspec.json.decode(encode(packed))
    assert (unpack(stored), type(unpack(stored))) == (value, type(value))
    assert encode(canonical(stored)) == encode(canonical(packed))
    assert encode(shown(stored)) == encode(shown(packed))
    for_rules(stored)


@fuzz
@given(
    soup(*"ab./\\@:[]()<>%&;#?-_ \n", "http", "www.", "//", ".com", "&#46;", "%2e", "\u3002", "\u200b"),
    st.sampled_from([" https://{}/a ", "\n{} ", " [here](https://{})", ' <a href="http://{}">', " https://u@{}:8/"]),
    st.text(max_size=5),
)
def test_no_text_around_a_link_hides_its_host(before, link, after):
    assert "far.example.net" in hosts(before + link.format("Far.Example.net") + after)


@fuzz
@given(soup(*'@,;:<>()"\\[]. %!', "ann", "a@b.com", "c@d.org", "example.com", "=?", "\r\n"))
def test_addresses_are_refused_or_mean_the_same_when_written_out(text):
    with suppress(BadInput):
        found = [address.addr_spec for address in parse_addresses("to", text)]
        assert all(address.count("@") == 1 and address.isascii() for address in found)
        assert [address.addr_spec for address in parse_addresses("to", ", ".join(found))] == found


ARGUMENTS = {"a": {"x": 1, "y": {"x": 2}, "size": 3}, "k": "x", "n": "y", "l": [{"k": "y"}], "args": {"k": "y"}}
TERMS = st.recursive(
    st.sampled_from(["args", "args.a", "args.k", "args.n", "args.l", "args.a.y", ".args.a", "args . a", "'x'", "1"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                *("{}[{}]", "{} in {}", "({}) == {}", "size({})", "{}.size()", "{}.size", "{}.x", "({}).y", "!{}"),
                *("has({}.x)", "{}\n.y", "{} // c\n.x", "[{}, {}]", "{{'k': {}}}", "true ? {} : {}", "{} + {}"),
                *("{}.map(v, {})", "{}.map(args, {})", "{}.exists(v, v == {})", "{} || {}", "{}.`x`"),
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=5,
)


@fuzz
@given(TERMS)
def test_an_expression_gives_the_same_from_only_the_data_that_it_names(source):
    def answer(context):
        try:
            value = expression.evaluate(context)
        except BadInput:
            return "failed"
        return sorted(json.dumps(value, sort_keys=True))  # CEL walks a map in any order

    with suppress(BadInput):
        expression = Expression(source)
        narrowed = Inputs([expression]).context(Run(id="r"), args=ARGUMENTS)
        assert answer(narrowed) == answer(cel().Context({"args": ARGUMENTS}))


MESSAGES = trees(
    ["jsonrpc", "id", "method", "Method", "params", "name", "NAME", "arguments", "result", "error"],
    ["2.0", "tools/call", "Tools/Call", "ping", "\ud800", "\n"],
)


@fuzz
@given(MESSAGES.map(lambda message: json.dumps(message).encode()) | st.binary() | st.just(b"[" * 100_000))
def test_every_mcp_line_is_answered_or_passed_on_as_one_line(line):
    screened = screen(line)
    assert screened.messages or screened.errors
    for message in [*screened.messages, *screened.errors]:
        assert [json.loads(part) for part in wire.encode(message).splitlines()] == [message]
    with suppress(ValueError):
        assert all(len(wire.encode(message).splitlines()) == 1 for message in wire.from_server(line))


def test_a_batch_past_the_limit_gets_one_refusal():
    ping = wire.request(1, "ping", {})
    assert len(screen(wire.encode([ping] * 1000)).messages) == 1000
    refused = screen(wire.encode([ping] * 1001))
    assert not refused.messages
    assert [error["error"]["message"] for error in refused.errors] == ["a batch may hold 1,000 messages"]


@fuzz
@given(st.lists(st.text(max_size=4), max_size=3), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 9), st.data())
def test_an_event_stream_cut_anywhere_resumes_after_its_last_whole_event(texts, ending, size, data):
    events = [f"id: {n}\ndata: {json.dumps(text, ensure_ascii=False)}\n\n" for n, text in enumerate(texts)]
    whole = (data.draw(st.sampled_from(["", "\ufeff"])) + "".join(events)).replace("\n", ending).encode()
    sent = whole[: data.draw(st.integers(0, len(whole)))]
    count = sent.replace(b"\r\n", b"\n").replace(b"\r", b"\n").count(b"\n\n")

    async def chunks():
        for start in range(0, len(sent), size):
            yield sent[start : start + size]

    async def read():
        return [json.loads(event) async for event in remote._events(httpx2.Response(200, content=chunks()), stream)]

    stream = remote._Stream({})
    assert asyncio.run(read()) == texts[:count]
    assert stream.last_event == (str(count - 1) if count else None)


@fuzz
@given(st.lists(st.text("ab -'\"$\\*;\n#é", max_size=5), max_size=4))
def test_quoted_shell_words_are_read_as_the_shell_would(words):
    script = parse(shlex.join(["run", *words]))
    assert not script.whole or [command.words for command in script.commands] == [["run", *words]]


@fuzz
@given(soup(*" \n;|&()<>{}'\"`$\\#=!", "rm ", "-rf ", "sudo ", "bash -c ", "xargs ", "env ", "<<E\n", "<<<", "eval "))
@example("\\git push")
def test_any_shell_text_is_read_or_marked_unreadable(text):
    reading = Reading(f"rm -rf build\n{text}")
    assert not reading.complete or ("rm", ["-rf", "build"]) in [run[:2] for run in reading.invocations]


@fuzz
@given(
    st.lists(
        trees(
            ["role", "type", "content", "tool_calls", "function", "name", "id", "input", "arguments", "text"],
            ["user", "assistant", "tool", "tool_use", "tool_result", "function_call", "{}"],
        ).map(lambda tree: {"role": "assistant", **tree} if isinstance(tree, dict) else tree),
        max_size=3,
    )
)
def test_any_transcript_is_read_or_refused(tmp_path, messages):
    (path := tmp_path / "runs.jsonl").write_text(json.dumps({"messages": messages}))
    with suppress(BadInput):
        (run,) = read_runs(path)
        assert all(isinstance(call.tool, str) for call in run.calls)


@fuzz
@given(
    soup(
        *("\n", "\n  ", "\n    ", ": ", "- ", ", ", *"{}[]'\"#|>?!%\t", "&a ", "*a", "<<: ", "---\n", "~", "="),
        *("tools: ", "limits: ", "{calls: ", "per: ", "budget: ", "per_run: ", "rates: ", "people: ", "notify: "),
        *("page: ", "public_url: ", "http://[", "1e999", ".nan", "0x", "1", "true", '"\\ud800"', "%YAML 1.3\n"),
    )
)
@example(text="%YAML 1.3\n")
def test_any_yaml_is_loaded_or_refused_by_name(tmp_path, text):
    (path := tmp_path / "typed.yaml").write_text(text)
    for load in (load_policy, load_settings):
        try:
            load(path)
        except BadInput as error:
            assert "typed.yaml" in str(error)


@fuzz
@given(st.from_regex(r"[-+]?[0-9][0-9_.:eExo-]{0,18}[0-9]", fullmatch=True))
def test_what_looks_like_a_number_in_yaml_keeps_its_spelling(tmp_path, text):
    (path := tmp_path / "typed.yaml").write_text(f"key: {text}")
    assert str(Source(path, "policy").data["key"]) == text
