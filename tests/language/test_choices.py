"""Corners that the reference states in words, with no query of their own."""

import pytest

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.programs.compiler import compile_query
from tests.language.running import backtest


def value_of(expression, **parameters):
    return compile_query(f"from events | project {expression} as x", parameters).project(None)["x"]


def rows_of(query):
    return [delivery["row"] for delivery in backtest(query).deliveries]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("null in []", False),
        ("2 in [1, 1 + 1]", True),
        ("2 between 1 and 2", False),
        ("[null, 1] = [null, 1.0]", True),
        ("90s < 2m", True),
        ("9007199254740993 * 2 / 2", 9007199254740993),
        ("1e308 * 10", None),
        ("9999-12-31T00:00:00Z + 1d", None),
        ("2026-05-14T09:00:00Z - 2026-05-14T09:00:01.0019Z", -1001),
        ('contains("abc", "bc") and contains([1], 1.0)', True),
    ],
)
def test_an_expression_has_its_value(expression, value):
    found = value_of(expression)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    "expression", ["5m + 30s", "2 * 5m", "-5m", "5m + event.time", "1 in [null]", "[1] < [2]"]
)
def test_an_expression_is_a_type_error(expression):
    with pytest.raises(TailwatchError) as refusal:
        value_of(expression)
    assert refusal.value.code == "type_error"


def test_a_string_parameter_is_a_time_only_where_a_string_cannot_be():
    assert value_of("$d", d="5m") == "5m"
    assert value_of("$d", d={"duration": "5m"}) == 300_000
    assert value_of("$t + $d", t="2026-05-14T09:00:00Z", d="5m") == "2026-05-14T09:05:00.000Z"
    assert compile_query("from events | where resource.data.ttl = $d", {"d": "5m"}).parameter_types == {
        "d": "string"
    }


@pytest.mark.parametrize(
    "query",
    [
        "from events | sort by eventId | limit 0",
        "from resources | sort by resource.id | limit 0",
        "from events | window 5m | summarize count() as n | sort by n | limit 0",
        "from events | match partition by resource.data.nodes any: true within 1m",
    ],
)
def test_nothing_is_delivered(query):
    assert backtest(query).deliveries == []


def test_a_match_without_names_is_an_empty_row():
    assert rows_of('from events | match eventId = "e01" within 1m') == [{}]


def test_for_zero_is_no_delay():
    assert rows_of("from resources | for 0s") == rows_of("from resources")


def test_brackets_make_not_ordinary_after_then():
    query = 'from events | match eventId = "e31" then (not eventId = "x") within 1h | project eventId'
    assert rows_of(query) == [{"eventId": "e32"}]
