"""Very large or malformed queries. One that took too long would run into the suite's timeout."""

import pytest

from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS
from tests.fuzz import queries
from tests.fuzz.queries import outcome
from tests.properties.in_memory import MemoryHost, define, entries_of
from tests.properties.naive.log import Change
from tests.properties.queries import Query

WHERE, PROJECT = "from events | where ", "from events | project "
NESTINGS = [
    "({})",
    "not {}",
    "- {}",
    "[{}]",
    "coalesce({})",
    "payload in [{}]",
    "(1 + 2 * {})",
    "({} is null)",
    "(payload or payload and {} = true)",
    "({} between false and true)",
    "any(n in payload where {})",
    "if(payload, 1, {})",
]
CHAINS = {
    "or": (WHERE, "payload=#", " or ", ""),
    "plus": (PROJECT, "payload", "+", " as a"),
    "times": (PROJECT, "1e300", "*", " as a"),
    "pipes": ("from events|", "where true", "|", ""),
    "list": (f"{WHERE}payload in [", "1#", ",", "]"),
    "path": (f"{WHERE}payload.", "a#", ".", ""),
    "aggregates": ("from resources|summarize ", "count(resource.id)as a#", ",", ""),
    "one regular expression many times": (WHERE, r'payload matches "\\pL{99}"', " or ", ""),
}


def nested(form, levels):
    text = "payload"
    for _ in range(levels):
        text = form.format(text)
    return f"{PROJECT}{text} as a"


def longest(head, item, separator, tail):
    """Exactly as long as a query may be. A # in the item counts up."""
    items, room = [], DEFAULT_LIMITS.query_bytes - len(head + tail)
    while (room := room - len(following := item.replace("#", str(len(items)))) - len(separator)) >= 0:
        items.append(following)
    return (head + separator.join(items) + tail).ljust(DEFAULT_LIMITS.query_bytes)


def value_of(expression, x=None):
    host = MemoryHost([define(Query(f"{PROJECT}{expression} as a"))])
    change = Change("e1", "updated", 1, 1, {"id": "h1", "type": "host", "data": {"x": x}})
    (delivery,) = host.apply(entries_of([change]))
    return delivery["row"]["a"]


@pytest.mark.parametrize("form", NESTINGS)
def test_nesting_stops_at_64_levels(form):
    assert outcome(nested(form, 64)) == "runs"
    assert outcome(nested(form, 65)) == "resource_limit"
    assert outcome(nested(form, 1500)) == "resource_limit"


def test_many_operators_in_each_level_do_not_overflow_the_stack():
    form = "coalesce(payload or payload and 1 < 1 + 2 * {}, 1)"
    assert {outcome(nested(form, levels)) for levels in range(29, 65)} == {"runs", "resource_limit"}


@pytest.mark.parametrize("chain", CHAINS)
def test_length_is_not_depth(chain):
    text = longest(*CHAINS[chain])
    assert outcome(text) == "runs"
    assert outcome(text + " ") == "resource_limit"


@pytest.mark.parametrize(
    ("parts", "code"),
    [
        pytest.param((WHERE, "(", "", ""), "resource_limit", id="open brackets"),
        pytest.param((f'{WHERE}"', r"\"", "", ""), "parse_error", id="a string that is never closed"),
        pytest.param((f"{WHERE}payload = ", "9", "", ""), "parse_error", id="digits"),
        pytest.param((f"{WHERE}nowhere.", "a#", ".", ""), "type_error", id="an unknown path"),
        pytest.param((WHERE, "abcdefghij", "", ""), "type_error", id="an unknown name"),
        pytest.param(
            ("from events|", "where true", "|", "|limit 1"), "unsupported_capability", id="no shape"
        ),
        pytest.param(
            (WHERE, r'payload matches "\\pL{99}#"', " or ", ""), "resource_limit", id="large regexes"
        ),
        pytest.param((WHERE, 'payload matches "#"', " or ", ""), "resource_limit", id="many regexes"),
        pytest.param((f'{WHERE}payload matches "', r"\\pL", "", '"'), "resource_limit", id="Unicode classes"),
        pytest.param(
            (f"{PROJECT}{'+'.join(['payload'] * 4000)} as a | sort by ", "a", ",", " | limit 1"),
            "resource_limit",
            id="a long alias used many times",
        ),
    ],
)
def test_long_queries_that_are_refused(parts, code):
    assert outcome(longest(*parts)) == code


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (f"{WHERE}payload = 1e309", "parse_error"),
        (f"{WHERE}payload = 1{'0' * 309}", "parse_error"),
        (f"{WHERE}payload[{'9' * 300}] = 1", "runs"),
        (f"from events | sort by payload | limit {'9' * 300}", "resource_limit"),
        (f"from resources | for {'9' * 30}d", "resource_limit"),
        (f"from resources | for {'9' * 5000}d", "parse_error"),
        (f"from events | window 1s every {'9' * 30}d | summarize count() as n", "type_error"),
        ("from events | window 31d every 1ms | summarize count() as n", "resource_limit"),
        ("from events | window 31d every 31m grace 31d | summarize count() as n", "runs"),
        (f'{WHERE}payload = "\ud800"', "parse_error"),
        (f"{WHERE}payload.`\udfff` = 1", "parse_error"),
        (rf'{WHERE}payload = "\ud800"', "parse_error"),
        (rf'{WHERE}payload = "\udc00\ud800"', "parse_error"),
        (rf'{WHERE}payload matches "(a)\\1"', "parse_error"),
        ("from events | match partition by 1 `desc` within 1s", "type_error"),
    ],
    ids=lambda value: ascii(value[:70]),
)
def test_odd_literals_and_names(text, code):
    assert outcome(text) == code


@pytest.mark.parametrize(
    "value", ["\ud800", ["\ud800"], 10**309, float("nan"), {"duration": "9" * 99 + "d"}], ids=ascii
)
def test_odd_parameters(value):
    assert outcome(f"{WHERE}payload = $p", {"p": value}) == "invalid_parameter"


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        ("resource.data.x * 10", 1e308, None),
        ("resource.data.x + 0.5", 10**400, None),
        ("resource.data.x + 1", 2**64, 2**64 + 1),
        ("resource.data.x > 1e308", 10**400, True),
        ("number(resource.data.x)", "9" * 5000, None),
        ("number(resource.data.x)", "1e-" + "9" * 5000, 0),
        ('version(resource.data.x) > version("2")', "1" * 5000, True),
        (f"event.time + {'9' * 30}d", None, None),
        ("timestamp(resource.data.x) + 1ms", "9999-12-31T23:59:59.999Z", None),
        ('resource.data.x matches "^(a+)+$"', "a" * 100_000 + "!", False),
        ('resource.data.x matches "(a|aa)*(a|aa)*b"', "a" * 100_000, False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_extreme_values(expression, x, expected):
    assert value_of(expression, x) == expected


def test_the_fuzzer_starts_from_queries_that_run():
    assert {outcome(seed.decode()) for seed in queries.seeds()} == {"runs"}
