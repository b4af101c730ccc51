import copy
import hashlib
import json
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.json_plan.query_ir import plan_schema, plan_to_json
from tailwatch.pipeline.language.json_plan.reader import plan_from_json
from tailwatch.pipeline.language.programs.declared_types import compile_plan
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.language.syntax.parser import parse
from tailwatch.pipeline.language.syntax.plan import parameter_uses
from tailwatch.pipeline.language.syntax.printer import print_plan
from tests.docs.test_queries import EXAMPLES
from tests.language.running import ROOT, SAMPLE
from tests.language.test_cases import LANGUAGE

PUBLISHED = json.loads((ROOT / "docs/plan.schema.json").read_text())
VALIDATOR = Draft202012Validator(PUBLISHED)
FIRST_RELEASE = [
    "from events",
    "from events | where not (a.b[0].`c``d` in [1, $x, -y]) or z is not null and w not in $list",
    'from events | where x between -1.5 and 1e300 and y matches "\\\\d\\n" and z matches $re',
    "from events | where x in [1s, 2m] or x in [1s, 2] or x in [[1], []] or x in [null, true] or x in []",
    "from events | project 1 - (2 - 3) * -x / f() as `a b`, `and`, x as as, (a = b) = c as ``",
    "from events | window $w every 1m grace 0s | group by a, b as c, lower(d) as e"
    " | summarize count(*) as n, sum(a) as s, count_if(a > 1) as `i f` | project n, `i f` as j, a"
    " | sort by n desc, -s | limit $n",
    "from events | match partition by a, lower(b) x: p next not q then (not r) then not s until y: t"
    " then not u until v then not w within $d grace 1s",
    "from resources | for 010m",
]
EVERY_FORM = [
    *FIRST_RELEASE,
    "from resources | lookup c where c.id = a % 2 | lookup keep where true | for 1m | until not a | keep $d",
    'from events | window 1d in "Europe/Berlin" grace 1s | window 7d in $zone',
    "from events | where any(n in a.b where all(`in` in [n, 1] where `in` > 0)) or `any`(all)",
    "from events | match partition by k not a or not b until d: c then e within 1m",
]
"""Add a query here for each new piece of syntax."""


def document_of(text, **types):
    """Every plan that these tests write is also checked against the published schema."""
    query = parse(text)
    document = plan_to_json(query, dict.fromkeys(parameter_uses(query), "string") | types)
    VALIDATOR.validate(document)
    return json.loads(json.dumps(document))


def with_stages(*stages):
    return document_of("from events") | {"stages": list(stages)}


def where(expression):
    return with_stages({"op": "where", "expression": expression})


def match(*terms, **keys):
    return with_stages({"op": "match", "pattern": {"partitionBy": ["x"], "terms": list(terms), **keys}})


def field(path):
    return {"kind": "field", "path": path}


def literal(value, **keys):
    return {"kind": "literal", "value": value, **keys}


def refusal_of(document, *limits):
    with pytest.raises(TailwatchError) as refusal:
        plan_from_json(document, *limits)
    json.dumps(refusal.value.to_json(), ensure_ascii=False).encode()
    return refusal.value


def test_the_published_schema_is_current():
    Draft202012Validator.check_schema(PUBLISHED)
    assert plan_schema() == PUBLISHED, "write json.dumps(plan_schema(), indent=2) to docs/plan.schema.json"


def test_every_node_is_in_a_query_of_these_tests():
    used = {type(node) for text in EVERY_FORM for node in plan.nodes(parse(text))}
    assert used >= {*plan.Expression.__subclasses__(), *plan.Stage.__subclasses__()}


def test_the_first_releases_queries_keep_their_json():
    """Query hashes are computed from this JSON, and stored cursors depend on them."""
    documents = json.dumps(list(map(document_of, FIRST_RELEASE)), sort_keys=True)
    assert (
        hashlib.sha256(documents.encode()).hexdigest()
        == "8fd6ebba640fbc17b63a5462a99a463e1f05e82dabc06f67cd345576ae704117"
    )


def test_a_plain_query_has_the_form_of_query_ir():
    query = parse(
        'from events | where resource.type = $type and event.operation not in ["created", "updated"]'
        " | project eventId, resource.id as id | sort by event.time desc, eventId | limit 7"
    )
    type_is = {"left": field("resource.type"), "right": {"kind": "parameter", "name": "type"}}
    operation_in = {"left": field("event.operation"), "right": literal(["created", "updated"])}
    items = [{"kind": "compare", "operator": "=", **type_is}, {"kind": "in", "negated": True, **operation_in}]
    keys = [{"field": "event.time", "direction": "desc"}, {"field": "eventId", "direction": "asc"}]

    document = plan_to_json(query, {"type": "string", "spare": "number"}, "batch")

    VALIDATOR.validate(document)
    assert document == {
        "irVersion": "1.0",
        "asp": {"eventSchema": "1.0", "projection": "1.1"},
        "source": "events",
        "stages": [
            {"op": "where", "expression": {"kind": "and", "items": items}},
            {"op": "project", "fields": [field("eventId"), field("resource.id") | {"as": "id"}]},
            {"op": "sort", "keys": keys},
            {"op": "limit", "count": 7},
        ],
        "parameters": [{"name": "type", "type": "string", "required": True}],
        "mode": "batch",
    }
    assert plan_from_json(document) == (query, {"type": "string"}, "batch")


def test_groups_and_aggregates_have_the_form_of_query_ir():
    text = "from resources | group by a.b | summarize count(*) as n, p95(c) as p | project a.b, n, p as q"

    assert document_of(text)["stages"] == [
        {"op": "group", "keys": ["a.b"]},
        {
            "op": "summarize",
            "values": [{"function": "count", "as": "n"}, {"function": "p95", "field": "c", "as": "p"}],
        },
        {
            "op": "project",
            "fields": [
                field("a.b"),
                {"kind": "aggregate", "name": "n"},
                {"kind": "aggregate", "name": "p", "as": "q"},
            ],
        },
    ]


def test_a_pattern_has_the_form_of_query_ir():
    (stage,) = document_of("from events | match a: w next x then not y until b: z within 90s")["stages"]

    until = {"bind": "b", "predicate": field("z")}
    assert stage["pattern"] == {
        "partitionBy": ["resource.id"],
        "terms": [
            {"kind": "event", "relation": "first", "bind": "a", "predicate": field("w")},
            {"kind": "event", "relation": "next", "predicate": field("x")},
            {"kind": "absenceUntil", "relation": "then", "predicate": field("y"), "until": until},
        ],
        "within": "90s",
    }


@pytest.mark.parametrize(
    ("text", "node"),
    [
        ("120s", literal("120s", valueType="duration")),
        ('"120s"', literal("120s")),
        ("2026-05-14T11:00:00.5+02:00", literal("2026-05-14T11:00:00.5+02:00", valueType="timestamp")),
        ("[1s, 2m]", literal(["1s", "2m"], valueType="duration")),
        ("x is null", {"kind": "null", "value": field("x")}),
    ],
)
def test_values_stay_as_written(text, node):
    assert document_of(f"from events | where {text}") == where(node)


def test_every_query_comes_back_from_its_json():
    cases = [case["query"] for case in LANGUAGE if "error" not in case]
    documented = [example.query for example in EXAMPLES if not (example.answer or "").startswith("error")]
    for text in [*EVERY_FORM, *cases, *documented]:
        document = document_of(text)
        query, types, mode = plan_from_json(document)
        assert query == parse(text) == parse(print_plan(query)), text
        assert plan_to_json(query, types, mode) == document, text


@pytest.mark.parametrize(
    ("node", "text"),
    [
        (
            {"kind": "and", "items": [field("a"), {"kind": "and", "items": [field("b"), field("c")]}]},
            "a and b and c",
        ),
        ({"kind": "or", "items": [field("a")]}, "a"),
        ({"kind": "null", "negated": False, "value": field("`a`.`b`")}, "a.b is null"),
        ({"kind": "negate", "item": literal(5)}, "-5"),
        ({"kind": "list", "items": [literal(1)]}, "[1]"),
        (field("next"), "`next`"),
    ],
)
def test_equivalent_forms_are_read_as_the_canonical_one(node, text):
    VALIDATOR.validate(where(node))
    assert plan_from_json(where(node)).plan == parse(f"from events | where {text}")


def test_a_later_minor_version_is_read():
    assert plan_from_json(with_stages() | {"irVersion": "1.4"}).plan == parse("from events")


FIRST = {"kind": "event", "relation": "first", "predicate": field("a")}
SILENCE = {"kind": "absence", "relation": "then", "predicate": field("a")}
DECLARED = {"name": "a", "type": "string", "required": True}
AT = "$.stages[0].expression"


@pytest.mark.parametrize(
    ("document", "code", "path"),
    [
        ({"irVersion": "2.0", "anything": 1}, "unsupported_version", "$.irVersion"),
        (with_stages() | {"asp": {"eventSchema": "2.0"}}, "unsupported_version", "$.asp.eventSchema"),
        (with_stages() | {"source": "tools"}, "unsupported_capability", "$.source"),
        (with_stages() | {"source": "lineage"}, "unsupported_capability", "$.source"),
        (with_stages({"op": "search"}), "unsupported_capability", "$.stages[0].op"),
        (with_stages({"op": "traverse"}), "unsupported_capability", "$.stages[0].op"),
        (with_stages({"op": "limit", "count": 1}, {"op": "x"}), "unsupported_capability", "$.stages[1].op"),
        (
            with_stages() | {"parameters": [DECLARED | {"required": False}]},
            "unsupported_capability",
            "$.parameters[0].required",
        ),
        ([], "parse_error", "$"),
        (with_stages() | {"irVersion": 1}, "parse_error", "$.irVersion"),
        (with_stages() | {"source": "events | limit 1"}, "parse_error", "$.source"),
        (with_stages() | {"hint": 1}, "parse_error", "$"),
        (with_stages() | {"parameters": [DECLARED, DECLARED]}, "parse_error", "$.parameters[1]"),
        (where({"kind": "parameter", "name": "a"}), "parse_error", "$.parameters"),
        (with_stages({"op": "where"}), "parse_error", "$.stages[0]"),
        (with_stages({"op": "limit", "count": True}), "parse_error", "$.stages[0].count"),
        (with_stages({"op": "limit", "count": -1}), "parse_error", "$.stages[0].count"),
        (with_stages({"op": "for", "duration": "5m | limit 1"}), "parse_error", "$.stages[0].duration"),
        (with_stages({"op": "for", "duration": literal(-1)}), "parse_error", "$.stages[0].duration.value"),
        (with_stages({"op": "sort", "keys": [{"direction": "asc"}]}), "parse_error", "$.stages[0].keys[0]"),
        (where({"kind": "like"}), "parse_error", f"{AT}.kind"),
        (where({"kind": "and", "items": []}), "parse_error", f"{AT}.items"),
        (where(field("a or true")), "parse_error", f"{AT}.path"),
        (where(field("a\n")), "parse_error", f"{AT}.path"),
        (where(field("`a` or `b`")), "parse_error", f"{AT}.path"),
        (where({"kind": "parameter", "name": "a or true"}), "parse_error", f"{AT}.name"),
        (where(literal("1s or true", valueType="duration")), "parse_error", AT),
        (where(literal(["2026-02-30T00:00:00Z"], valueType="timestamp")), "parse_error", AT),
        (where(literal(float("nan"))), "parse_error", AT),
        (where(literal(10**400)), "parse_error", AT),
        (where(literal({"a": 1})), "parse_error", f"{AT}.value"),
        (where(literal("\ud800")), "parse_error", f"{AT}.value"),
        (where(field("a") | {"\ud800": 1}), "parse_error", AT),
        (where({"kind": "in", "left": field("a"), "right": field("b")}), "parse_error", f"{AT}.right.kind"),
        (where({"kind": "in", "left": field("a"), "right": literal(1)}), "parse_error", f"{AT}.right.value"),
        (
            where({"kind": "arithmetic", "operators": ["+", "*"], "items": [field("a")] * 3}),
            "parse_error",
            AT,
        ),
        (where({"kind": "arithmetic", "operators": ["+"], "items": [field("a")]}), "parse_error", AT),
        (match(SILENCE), "parse_error", "$.stages[0]"),
        (match(FIRST, FIRST), "parse_error", "$.stages[0]"),
        (match(FIRST, SILENCE, SILENCE), "parse_error", "$.stages[0]"),
    ],
)
def test_a_bad_plan_is_refused_at_its_json_path(document, code, path):
    error = refusal_of(document)

    assert error.code == code
    assert error.message.startswith(f"in the plan at {path}: ")


def test_a_string_of_the_wrong_form_is_told_the_right_one():
    assert refusal_of(with_stages({"op": "for", "duration": "5"})).message.endswith('a duration such as "5m"')


def test_a_misspelled_key_is_told_the_right_one():
    document = where({"kind": "null", "value": field("a"), "negate": True})
    assert refusal_of(document).message.endswith("unexpected key 'negate'; did you mean negated?")


@pytest.mark.parametrize("text", ['" or true or "', "` | limit 1 #", "a\n| limit 1", "not", "", "\\", "\0"])
def test_no_string_becomes_syntax(text):
    call = {"kind": "call", "function": text, "arguments": [literal(text)]}
    document = match(FIRST | {"bind": text, "predicate": call})
    document["stages"].append({"op": "project", "fields": [field("a") | {"as": text}]})

    query = plan_from_json(document).plan

    assert plan_to_json(parse(print_plan(query)), {}) == document


def nested(levels, wrap):
    node = field("a")
    for _ in range(levels):
        node = wrap(node)
    return node


def negated(node):
    return {"kind": "not", "item": node}


@pytest.mark.parametrize(
    "expression",
    [
        nested(65, negated),
        nested(390, negated),
        nested(100_000, negated),
        nested(190, lambda node: {"kind": "call", "function": "f", "arguments": [node]}),
        nested(40, lambda node: {"kind": "or", "items": [node, node]}),
        literal("x" * 70_000),
        literal([0] * 1_000_000),
    ],
    ids=range(7),
)
def test_the_limits_on_text_hold_for_plans(expression):
    assert refusal_of(where(expression)).code == "resource_limit"


@pytest.mark.parametrize(
    "expression",
    [
        "not " * 64 + "a",
        "f(" * 64 + "a" + ")" * 64,
        "(a or b and c = " * 64 + "d" + ")" * 64,
        "a" + " + a" * 16_000,
    ],
    ids=range(4),
)
def test_the_largest_queries_have_plans(expression):
    query = parse(f"from events | where {expression}")
    assert print_plan(plan_from_json(plan_to_json(query, {})).plan) == print_plan(query)


def test_the_limits_are_the_callers():
    assert refusal_of(where(nested(3, negated)), Limits(nesting=2)).code == "resource_limit"


def places_in(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    for key in keys:
        yield value, key
        yield from places_in(value[key])


@pytest.mark.parametrize("text", EVERY_FORM)
def test_any_one_change_gives_a_plan_or_a_coded_error(text):
    document = document_of(text)
    for holder, key in places_in(document):
        original = holder[key]
        for junk in (None, True, -1, "then", "a b", [], {}, literal(-1), field("grace")):
            holder[key] = copy.deepcopy(junk)
            try:
                query = plan_from_json(document).plan
            except TailwatchError:
                continue
            assert parse(print_plan(query)) == query
        holder[key] = original


def compiled(text, declared, value):
    query, types, _ = plan_from_json(document_of(text, x=declared))
    return compile_plan(query, types, {"x": value, "spare": None})


@pytest.mark.parametrize(
    ("declared", "value", "shown"),
    [
        ("duration", "5m", 300_000),
        ("duration", {"duration": "5m"}, 300_000),
        ("string", "5m", "5m"),
        ("timestamp", "2026-05-14T11:00:00+02:00", "2026-05-14T09:00:00.000Z"),
        ("number[]", [], []),
        ("number", 1.5, 1.5),
    ],
)
def test_the_declaration_decides_a_parameters_type(declared, value, shown):
    program, parameters = compiled("from events | project $x as x", declared, value)

    assert program.project(None) == {"x": shown}
    assert list(parameters) == ["x"]


@pytest.mark.parametrize(
    ("text", "declared", "value"),
    [
        ("from events | project $x as x", "number", "1"),
        ("from events | project $x as x", "number", True),
        ("from events | project $x as x", "string", []),
        ("from events | project $x as x", "string[]", [1]),
        ("from events | project $x as x", "timestamp", "5m"),
        ("from events | project $x as x", "duration", {"string": "5m"}),
        ("from resources | for $x", "string", "5m"),
    ],
)
def test_a_parameter_of_another_type_is_refused(text, declared, value):
    with pytest.raises(TailwatchError) as refusal:
        compiled(text, declared, value)

    assert refusal.value.code == "invalid_parameter"
    assert "$x" in refusal.value.message


def test_a_backtest_does_not_load_the_json_modules():
    script = (
        "import atexit, sys; from tailwatch.cli.main import main;"
        "atexit.register(lambda: print([name for name in sys.modules if 'json_plan' in name])); main()"
    )
    command = [sys.executable, "-c", script, "query", str(SAMPLE), "--query", "from events | where false"]

    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"
