"""Keys sort as the language does, and values come back from the store as they went in."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailwatch.pipeline.basics.ordering import descending_key, order_key
from tailwatch.pipeline.basics.times import EARLIEST, LATEST
from tailwatch.pipeline.basics.values import Duration, Timestamp, parse_version
from tailwatch.tables.state.state_codec import decode_state, encode_state
from tests.properties.examples import scaled
from tests.properties.naive.values import Span, Time, order_keys, read_release, written

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=scaled(200))

_edges = st.sampled_from([0, 2**53, 2**63, 2**64, 10**22, int(sys.float_info.max), 10**400])
_near_an_edge = st.builds(
    lambda edge, sign, by: sign * edge + by, _edges, st.sampled_from([1, -1]), st.integers(-300, 300)
)
_numbers = st.one_of(
    st.integers(),
    _near_an_edge,
    _near_an_edge.filter(lambda number: abs(number) < 1e308).map(float),
    st.floats(allow_nan=False, allow_infinity=False),
)
_version_texts = st.builds(
    lambda numbers, pre: ".".join(numbers) + ("-" + ".".join(pre) if pre else ""),
    st.lists(st.sampled_from(["0", "1", "2", "10", "9" * 30]), min_size=1, max_size=5),
    st.lists(
        st.sampled_from(["0", "2", "10", "a", "A", "a-b", "-", "1a", "01a", "a_b", "rc", "RC1", "ec", "ci"]),
        max_size=3,
    ),
)
_json = st.none() | st.booleans() | _numbers | st.text("\0\x01aé\uffff\U0001f600", max_size=3) | st.just([1])
# Each is a value as the product holds it, and as the naive evaluator does.
_families = [
    _json.map(lambda value: (value, value)),
    _numbers.map(lambda value: (value, value)),
    st.integers(EARLIEST, LATEST).map(lambda ms: (Timestamp(ms), Time(ms))),
    st.integers(-(10**14), 10**14).map(lambda ms: (Duration(ms / 2), Span(ms / 2))),
    _version_texts.map(lambda text: (parse_version(text), read_release(text))),
]
_values = st.one_of(_families)


def sign(a, b):
    return (a > b) - (a < b)


@seeded
@given(st.one_of([st.lists(values, min_size=2, max_size=8) for values in [*_families, _values]]))
def test_keys_order_as_values_do_and_can_be_joined(values):
    for a, naive_a in values:
        for b, naive_b in values:
            for encode, descending in ((order_key, False), (descending_key, True)):
                assert sign(encode(a), encode(b)) == order_keys([naive_a], [naive_b], [descending])
                assert encode(a) == encode(b) or not encode(a).startswith(encode(b))


@pytest.mark.parametrize(
    "edge", [2**53, -(2**64), 10**22, 10**400, -(10**400)], ids=lambda edge: str(edge)[:8]
)
def test_integers_that_round_to_one_float_keep_their_order(edge):
    keys = [order_key(edge + by) for by in range(-300, 300)]
    assert keys == sorted(set(keys))


@seeded
@given(_version_texts)
def test_versions_are_written_in_one_form(text):
    assert parse_version(f"v{text}+build.5") == written(read_release(text))


@seeded
@given(st.lists(_values.map(lambda pair: pair[0]), max_size=4))
def test_stored_values_keep_their_types(values):
    nested = [values, {"k": values}, b"\0"]
    restored = decode_state(encode_state(nested))
    assert restored == nested
    assert list(map(type, restored[0])) == list(map(type, restored[1]["k"])) == list(map(type, values))
