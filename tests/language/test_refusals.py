"""What a new user gets wrong. In each query, «» marks the span that the error must point to."""

import pytest

from tailwatch.pipeline.basics.errors import Span, TailwatchError
from tailwatch.pipeline.language.programs.compiler import compile_query

WHERE = "from events | where "
COUNT = "summarize count() as n"
PATTERN = "from events | match first: true then second: true within 5m"


def refusal_of(text, parameters=None):
    with pytest.raises(TailwatchError) as refusal:
        compile_query(text, parameters)
    return refusal.value


def check(marked, code, advice, parameters=None):
    error = refusal_of(marked.replace("«", "").replace("»", ""), parameters)
    start, end = marked.index("«"), marked.index("»") - 1
    assert (error.code, error.span) == (code, Span(1, start + 1, max(end - start, 1)))
    assert advice in error.message


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("resource.typ", "resource.type"),
        ("resouce.type", "resource.type"),
        ("Resource.Type", "resource.type"),
        ("type", "resource.type"),
        ("resource_type", "resource.type"),
        ("resource.resource_type", "resource.type"),
        ("workspace", "resource.workspace_id"),
        ("resource.workspaceId", "resource.workspace_id"),
        ("data.metadata.workspace_id", "resource.workspace_id"),
        ("operation", "event.operation"),
        ("event.op", "event.operation"),
        ("event.id", "eventId"),
        ("event.timestamp", "event.time"),
        ("session_id", "sessionId"),
        ("cluster_status", "resource.data.cluster_status"),
        ("data.cluster_status", "resource.data.cluster_status"),
        ("resource.cluster_status", "resource.data.cluster_status"),
        ("resource.dta.cluster_status", "resource.data.cluster_status"),
        ("resource.resource_data.nodes[0].name", "resource.data.nodes[0].name"),
        ("labels.env", "resource.labels.env"),
        ("resource.label.env", "resource.labels.env"),
        ("reporter.type", "resource.reporter.type"),
        ("reporter_data.reporter_instance_id", "resource.reporter.instance_id"),
        ("prev.workspace_id", "previous.workspace_id"),
        ("previous.resource.data.severity", "previous.data.severity"),
        ("paylod.tool", "payload.tool"),
    ],
)
def test_an_unknown_field_is_told_the_nearest(written, meant):
    check(f"{WHERE}«{written}» is null", "type_error", f"did you mean {meant}?")


@pytest.mark.parametrize(
    ("marked", "advice"),
    [
        ('resource.type «==» "host"', "write = to compare"),
        ("resource.type = «'»host'", "double quotes"),
        ('resource.type = «"»host', "never closed"),
        ("true «AND» true", "write and"),
        ("true «&&» true", "write and"),
        ('resource.id «like» "a%"', "matches"),
        ('resource.id «contains» "a"', "contains(FIELD"),
        ('resource.id in ("a"«,» "b")', "square brackets"),
        ('"a" in «resource.data.tags»', "contains(LIST, X)"),
        ("resource.data.x is «true»", "= or !="),
        ('resource.id not «matches» "a"', "not (FIELD matches"),
        ("1 < resource.data.x «<» 3", "join them with and"),
        ('resource.labels«["a"]» = "b"', "back quotes"),
        ("resource.data.nodes«.»0 is null", "[0]"),
        ("resource.data.v < «1.28.0»", 'version("4.15.0")'),
        ("event.time > «2026-05-14»", "2026-05-14T00:00:00Z"),
        ('resource.id matches «"(a"»', "missing )"),
        ('resource.id matches «"\\d"»', "backslash"),
        ("any(resource«.data».nodes)", "any(n in resource.data.nodes where"),
        ("all(n in resource.data.nodes«)»", "any(n in resource.data.nodes where"),
        ("case «when» true then 1 else 2 end = 1", "write if(CONDITION, A, B)"),
        ("CASE «WHEN» true THEN 1 END = 1", "write if(CONDITION, A, B)"),
        ("age(resource) > 10 «minutes»", "write 10m"),
        ("age(resource) > interval «1» day", "as in 10m"),
        ("(true«»", "expected ')'"),
    ],
)
def test_bad_syntax_in_a_condition(marked, advice):
    check(WHERE + marked, "parse_error", advice)


@pytest.mark.parametrize(
    ("marked", "advice"),
    [
        ("«select» * from events", "begins with from events"),
        ("from «event»", "did you mean events?"),
        ("from events «where» true", "'|' before where"),
        ("from events | «wher» true", "did you mean where?"),
        ("from events | «order» by eventId", "write sort by"),
        ("from resources | «join» c on c.id = resource.id", "| lookup c where"),
        ("from resources «left» join resources", "| lookup c where"),
        (f"from events | window 2 «weeks» | {COUNT}", "write 14d"),
        (f"from events | window 1d in «Europe»/Berlin | {COUNT}", "double quotes"),
        (f'from events | window 1d grace 1m «in» "UTC" | {COUNT}', "directly after the size"),
        ("from events | match true «until» true within 5m", "match not X until STEP"),
        ("from events | project «*»", "leave project out"),
        ("from events | project «1 + 1»", "as NAME"),
        (f"from events | window «5» | {COUNT}", "such as 5m"),
        (f"from events | window 5 «m» | {COUNT}", "no space"),
        (f"from events | window «1.5h» | {COUNT}", "whole number"),
        (f"from events | window 5m | {COUNT} «by» resource.type", "group by"),
        ("from events | window 5m | summarize «count()»", "as NAME"),
        ("from events | window 5m | summarize count(distinct «eventId») as n", "count_distinct"),
        ("from events | match true then true | «within» 5m", "leave out the '|'"),
        ("from events | match true «then not true» then true within 5m", "until"),
    ],
)
def test_bad_syntax_in_a_stage(marked, advice):
    check(marked, "parse_error", advice)


@pytest.mark.parametrize(
    ("marked", "advice"),
    [
        (WHERE + "resource.type = «host»", "Text goes in double quotes"),
        (WHERE + 'resource.labels.my-«team» = "a"', "back quotes"),
        (WHERE + "resource.data.x = «True»", "write true"),
        (WHERE + "«resource.data.x = null»", "is null"),
        (WHERE + "«resource.id > 5»", "number()"),
        (WHERE + '«event.time > "2026-05-14T00:00:00Z"»', "without quotes"),
        (WHERE + "«resource.data.at > event.time»", "timestamp(FIELD)"),
        (WHERE + "«version(resource.data.v) < 1.28»", 'version("1.28")'),
        (WHERE + "«event.time - resource.created_at > 60»", "give the number a unit"),
        (WHERE + "«resource.type»", "compare it"),
        (WHERE + "«count()» > 1", "summarize"),
        (WHERE + "«hour(resource.data.at)» > 1", "timestamp()"),
        (WHERE + 'hour(event.time, «"Berlin"») > 1', "did you mean Europe/Berlin?"),
        (WHERE + 'hour(event.time, «"../tzdata.zi"») > 1', "no time zone"),
        (WHERE + "hour(event.time, «resource.data.zone») > 1", "a string or a parameter"),
        (WHERE + "«round(1, 2, 3)» > 1", "one or two arguments"),
        (WHERE + "«if(resource.id, 1, 2)» > 1", "compare it"),
        (WHERE + 'extract(resource.id, «"a+"») = "a"', "brackets"),
        (WHERE + "any(n in «resource.id» where true)", "looks in a list"),
        (WHERE + 'any(n in [1, 2] where «n = "a"»)', "cannot compare"),
        ("from resources | summarize percentile(resource.data.x, «0») as p", "above 0"),
        ("from resources | summarize percentile(resource.data.x, «resource.data.p») as p", "constant"),
        ("from resources | summarize collect(resource.id, «1.5») as p", "whole number"),
        (f'from events | window 1d in «"Mars/Olympus"» | {COUNT}', "no time zone"),
        (f'from events | window «2d» in "UTC" | {COUNT}', "1d or 7d"),
        (f'from events | window 7d in "UTC" every «1d» | {COUNT}', "leave out every"),
        (f"from events | window 1h every 2m | {COUNT} | where lag(n, «3m») > 1", "whole steps of 2m"),
        (f"from events | window 1h | {COUNT} | where lag(n, «0s») > 1", "whole steps of 1h"),
        (f"from events | window 1h | group by eventId | {COUNT} | where lag(«eventId», 1h) > 1", "mean n?"),
        ("from events | match not «a.eventId» is null until a: true within 5m", "only the steps before it"),
        ("from resources | where «previous.id» is null", "write from events"),
        ("from resources | where changed(«resource.id»)", "write from events"),
        (f"from resources | {COUNT} | project «resource.id»", "the fields are n"),
        ("from resources | summarize count() as total | where «totl» > 1", "did you mean total?"),
        ("from events | project eventId as name | sort by «nme» | limit 1", "did you mean name?"),
        ("from events | project eventId, «resource.id as eventId»", "repeated"),
        (f"from events | window 1m every «5m» | {COUNT}", "longer than the window"),
        (f"{PATTERN} | project «frist.eventId»", "did you mean first.eventId?"),
        (f"{PATTERN} | project «first.id»", "did you mean first.resource.id?"),
        ('from events | match «b.eventId» = "x" then b: true within 5m', "only the steps before it"),
        ("from events | match «event: true» within 5m", "give this step another"),
    ],
)
def test_what_could_never_work(marked, advice):
    check(marked, "type_error", advice)


@pytest.mark.parametrize(
    ("marked", "advice"),
    [
        ("from «lineage»", "write from events, resources or insights"),
        ('from events | «search» text "a"', "matches"),
        (WHERE + "event.time > «now()» - 5m", "age(resource) > 1h"),
        (WHERE + "«len(resource.id)» > 1", "did you mean length?"),
        (f"from events | «{COUNT}»", "window 5m"),
        (f"from resources | {COUNT} | where «lag(n, 1h)» > 1", "after window and summarize"),
        ("from resources | summarize «last(resource.id)» as id", "write from events"),
        ("from events | «limit 5»", "needs sort by"),
        ("from events | «sort by eventId»", "needs a limit"),
        ("from events | «for 5m»", "write from resources"),
        ("from events | «window 5m»", "needs summarize"),
        ("from events | «match true then true»", "within 10m"),
        ("from events | «project eventId» | where true", "move it to the end"),
        (f"from resources | {COUNT} | «group by resource.type»", "move group by before summarize"),
        (f"from events | group by resource.type | «window 5m» | {COUNT}", "move window before group by"),
        (f"from events | window 5m | «where true» | {COUNT}", "move where before window"),
        (f"from resources | {COUNT} | sort by n | limit 1 | «where n > 1»", "move where before sort by"),
        ("from resources | for 5m | «where true»", "move where before for"),
        ("from events | sort by eventId | limit 1 | «limit 2»", "at most one limit"),
    ],
)
def test_what_is_outside_the_subset(marked, advice):
    check(marked, "unsupported_capability", advice)


@pytest.mark.parametrize(
    ("marked", "advice"),
    [
        ("from events | sort by eventId | limit «1001»", "at most 1,000"),
        (f"from events | window 1d | {COUNT} | where lag(n, «32d») > 1", "at most 31d"),
        ("from resources | summarize collect(resource.id, «101») as ids", "at most 100"),
        ("from resources | for «32d»", "at most 31d"),
        (f"from events | window 1d every «1s» | {COUNT}", "at least 1m"),
    ],
)
def test_what_is_past_a_limit(marked, advice):
    check(marked, "resource_limit", advice)


@pytest.mark.parametrize(
    ("marked", "parameters", "advice"),
    [
        (WHERE + "resource.id = «$name»", {"nmae": "a"}, "has no value; did you mean nmae?"),
        (WHERE + "«version($v)» is null", {"v": 1.28}, "quoted string"),
        (WHERE + "resource.id in «$ids»", {"ids": "a"}, '["a", "b"]'),
        (WHERE + "resource.data.x in «$ids»", {"ids": ["a", 1]}, "only strings or only numbers"),
        ("from resources | for «$wait»", {"wait": 5}, "such as 5m"),
    ],
)
def test_a_parameter_at_fault(marked, parameters, advice):
    check(marked, "invalid_parameter", advice, parameters)


def test_a_span_counts_lines_and_code_points():
    assert refusal_of('from events\n| where "🙂" = resource.typ').span == Span(2, 15, 12)
