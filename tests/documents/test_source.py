import pytest

from stayhand import BadInput
from stayhand.documents.source import Source
from tests.policy.samples import DESK


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return Source(tmp_path / "a.yaml", "policy")

    return read


def bomb(form):
    levels = [f"k{n + 1}: &k{n + 1} " + form % ", ".join([f"*k{n}"] * 9) for n in range(20)]
    return "\n".join(["k0: &k0 {a: b}", *levels])


@pytest.mark.parametrize(
    ("content", "refusal"),
    [
        ("a: " + "x" * 2**20, "larger than 1 MiB"),
        (bomb("[%s]"), "larger than 1 MiB"),
        (bomb("{<<: [%s]}"), "larger than 1 MiB"),
        ("a: " + "[" * 100_000, "deeper than 64"),
        ("a: " + "[" * 70 + "]" * 70, "deeper than 64"),
        ("a: &a [*a, *a]", "deeper than 64"),
        ("a: café".encode("cp1252"), "save the file as UTF-8"),
        ("a: !!python/object/apply:os.getcwd []", "as a tag"),
    ],
    ids=["large", "aliases", "merges", "very deep", "deep", "cycle", "encoding", "tag"],
)
def test_refusals(read, content, refusal):
    with pytest.raises(BadInput, match=refusal):
        read(content)


def test_a_dict_has_the_same_limits():
    cycle = {}
    cycle["a"] = cycle
    with pytest.raises(BadInput, match="deeper"):
        Source(cycle, "policy")
    with pytest.raises(BadInput, match="larger"):
        Source({"a": [["x" * 1000] * 1000] * 1000}, "policy")


def test_anchors_and_merge_keys(read):
    source = read("a: &a\n  x: 1\n  y: 2\nb:\n  <<: *a\n  y: 3\nc: *a\n")
    assert source.data == {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3}, "c": {"x": 1, "y": 2}}
    assert source.locate(["b", "x"]).endswith(":2: b.x")
    assert source.locate(["b", "y"]).endswith(":6: b.y")


@pytest.mark.parametrize(
    "text", ["0123", "+447700900123", "1.10", "2027-13-45", "12e45", "NO", "0.1234567890123456789"]
)
def test_a_value_that_only_looks_like_a_number_stays_as_typed(read, text):
    assert read(f"a: {text}").data == {"a": text}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(read, encoding):
    assert read(DESK.replace("\n", "\r\n").encode(encoding)).data == read(DESK).data
