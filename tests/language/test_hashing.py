import pytest

from tailwatch.pipeline.access.grants import EVERYTHING, Grants
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.programs.hashing import query_hash

QUERY = "from resources | where resource.data.x = $x | for $wait"
GIVEN = {"x": 1, "wait": "5m"}
PROD = Grants(workspaces={"prod": frozenset({"host", "k8s_cluster"}), "dev": None})


def hash_of(text=QUERY, grants=PROD, key=b"", mode="subscription", **changes):
    parameters = GIVEN | changes
    return query_hash(compile_query(text, parameters), parameters, grants, key, mode)


@pytest.mark.parametrize(
    "change",
    [
        {"text": "from resources  # a note\n|where (resource.`data`.x=$x)\n|for $wait\n"},
        {"spare": "anything"},
        {"wait": {"duration": "5m"}},
        {"wait": "300s"},
        {"grants": Grants(workspaces={"dev": None, "prod": frozenset({"k8s_cluster", "host"})})},
    ],
)
def test_what_means_the_same_has_the_same_hash(change):
    assert hash_of(**change) == hash_of()


def test_each_difference_in_meaning_has_its_own_hash():
    changes = [
        {},
        {"text": QUERY.replace("=", "!=")},
        *({"x": value} for value in (2, True, "1", [1], ["1"])),
        {"wait": "6m"},
        {"grants": EVERYTHING},
        {"grants": Grants(workspaces={"prod": frozenset({"host"}), "dev": None})},
        {"key": b"one"},
        {"key": b"two" * 100},
        {"mode": "batch"},
    ]
    assert len({hash_of(**change) for change in changes}) == len(changes)


def test_a_string_is_not_the_duration_that_it_spells():
    values = ["5m", {"duration": "5m"}, 300_000]
    assert len({hash_of("from events | project $x as x", x=value) for value in values}) == 3


def test_spelling_counts_where_a_parameter_is_also_read_as_a_string():
    text = "from resources | for $wait | project $wait as label"
    assert hash_of(text, wait="5m") != hash_of(text, wait="300s")
