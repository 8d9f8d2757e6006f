import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stayhand import BadInput
from stayhand.model.values import comparable, encode, pack, shown, unpack

keys = st.sampled_from(["$", "v"]) | st.text(max_size=3) | st.integers()
leaves = st.one_of(
    keys,
    st.none(),
    st.booleans(),
    st.floats(allow_nan=False),
    st.decimals(allow_nan=False),
    st.binary(),
    st.dates(),
    st.datetimes(),
    st.timedeltas(),
    st.uuids(),
    st.sets(keys, max_size=3),
)
values = st.recursive(leaves, lambda v: st.lists(v) | st.tuples(v, v) | st.dictionaries(keys, v), max_leaves=8)


@given(values)
def test_a_value_comes_back_from_json_as_it_was(value):
    stored = json.loads(encode(pack(value, exact=True)))
    assert (unpack(stored), type(unpack(stored))) == (value, type(value))
    assert json.loads(json.dumps(shown(stored), allow_nan=False)) == shown(stored)


def test_an_object_is_never_pickled():
    with pytest.raises(BadInput, match="cannot be stored"):
        pack(object())


def test_an_amount_a_hair_from_a_threshold_falls_on_the_right_side():
    below, at, above = (comparable(Decimal(text)) for text in ("99." + "9" * 20, "100.00", "100." + "0" * 20 + "1"))
    assert below < at == 100 < above
