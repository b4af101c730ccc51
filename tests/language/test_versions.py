"""The versions that fleets run."""

from itertools import combinations

import pytest

from tailwatch.pipeline.basics.ordering import order_key
from tailwatch.pipeline.basics.values import Version, parse_version
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.tables.state.state_codec import decode_state

ASCENDING = """
1.28+ 1.29.0-0 1.29.0-0.ci-2026 1.29.0-0.nightly-2026-05-14 1.29.0-RC1 1.29.0-SNAPSHOT 1.29.0-alpha.2
1.29.0-alpha.10 1.29.0-beta 1.29.0-dev 1.29.0-ec.1 1.29.0-pre 1.29.0-rc.1 v1.29.0+k3s1 1.29.0-0.1 1.29.0-1
1.29.0-ecs v1.29.0-eks-9a 1.29.0-eks-10a 1.29.0-eks-a 1.29.0-gke.7 1.29.0-gke.7.1 1.29.0-gke.10
1.29.0.1 1.29.1-0 5.14.0-70.13.1.el9_0.x86_64 5.14.0-70.13.1.el9_2.x86_64+debug 5.14.0-70.13.1.el10_0.x86_64
5.14.0-70.el9 5.14.0-300 5.15.0-91-generic 5.15.0-101-generic
""".split()


def holds(condition, **parameters):
    return compile_query(f"from events | where {condition}", parameters).where(None)


def test_they_compare_and_sort_in_one_order():
    for a, b in combinations(ASCENDING, 2):
        assert order_key(parse_version(a)) < order_key(parse_version(b)), (a, b)
        assert holds("version($a) < version($b) and version($a) != version($b)", a=a, b=b), (a, b)


@pytest.mark.parametrize(("a", "b"), [("1.28+", "1.28"), ("1-el9_0", "1-el9.0"), ("1-a07", "1.0-a7+x_1")])
def test_only_the_pieces_of_a_build_count(a, b):
    assert holds("version($a) = version($b) and version($a) >= version($b)", a=a, b=b)
    assert holds("version($a) in [version($b)] and version($a) <= version($b)", a=a, b=b)


@pytest.mark.parametrize("text", ["5.14.0-70.13.1.el9_0.x86_64", "1.29.0-eks-0a1b2c3", "5.15.0-101-generic"])
def test_a_build_is_written_as_it_was_given(text):
    assert parse_version(f"v{text}+") == text


@pytest.mark.parametrize("text", ["1.28++", "1.28-", "1_2", "1.2-a..b", "+", "1.2-é"])
def test_other_text_is_no_version(text):
    assert parse_version(text) is None


def test_a_version_stored_in_format_1_opens():
    stored = decode_state(b"\xc7\x0b\x031.29.0-gke7")
    assert type(stored) is Version
    assert order_key(stored) > order_key(parse_version("1.29"))
