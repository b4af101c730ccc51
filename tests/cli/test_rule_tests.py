import gzip
import json

import pytest

EXAMPLE = "tailwatch.test.toml"
HOST = 'id = "a", type = "host", workspace = "prod"'


@pytest.fixture
def edited(run, examples):
    """Runs the example with one edit."""

    def edited(old, new, *flags):
        text = (examples / EXAMPLE).read_text()
        assert old in text
        (examples / "edited.toml").write_text(text.replace(old, new, 1))
        return run("test", "edited.toml", *flags)

    return edited


@pytest.fixture
def inline(run, examples):
    def inline(query, test):
        (examples / "inline.toml").write_text(f"query = '{query}'\n[[test]]\nname = 'it'\n{test}")
        return run("test", "inline.toml")

    return inline


def test_the_example_passes_from_elsewhere_without_secrets_and_however_saved(run, examples, monkeypatch):
    with (examples / "tailwatch.toml").open("a") as config:
        config.write('[kafka.sasl]\nusername = "u"\npassword = { env = "NOT_SET" }\n')
    example = examples / EXAMPLE
    example.write_text(example.read_text(), encoding="utf-8-sig", newline="\r\n")
    monkeypatch.chdir(examples.parent)
    outcome = run("test", example)
    assert (outcome.status, outcome.out.splitlines()[-1]) == (0, "3 tests, 0 failed")


def test_a_failure_is_a_diff(edited):
    outcome = edited('at = "11m"', 'at = "10m"')
    assert outcome.status == 1
    assert outcome.out.splitlines()[:5] == [
        "FAIL  edited.toml: a cluster that stays failed fires, and resolves",
        "      failed-clusters (- expected, + delivered)",
        '      - at 10m  enter  {"cluster": "us-1"}',
        '      + at 11m  enter  key "us-1"  {"cluster": "us-1"}',
        '        at 30m  leave  key "us-1"  {"cluster": "us-1"}',
    ]
    report = json.loads(edited('at = "11m"', 'at = "10m"', "--format", "json").out)
    assert (report["passed"], report["failed"]) == (2, 1)
    assert report["tests"][0]["subscriptions"]["failed-clusters"][0] == {
        "status": "missing",
        "at": "10m",
        "kind": "enter",
        "row": {"cluster": "us-1"},
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('kind = "enter"', 'kind = "update"'),
        ('key = "us-1"', 'key = "us-2"'),
        ('{ cluster = "us-1" }', '{ clutser = "us-1" }'),
        ("deleted = 3", 'deleted = "3"'),
        ('  { at = "30m", kind = "leave", key = "us-1" },\n', ""),
        ('"9m59s"', '"10m1s"'),
        ('workspace = "prod"', 'workspace = "staging"'),  # fires after the last event
        ('events_file = "events.jsonl"', 'events_file = "events.jsonl"\nrejected = 1'),
    ],
)
def test_any_difference_fails(edited, old, new):
    assert edited(old, new).status == 1


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("expect.moves", "expect.move", "did you mean moves"),
        ("expect.moves", "expects.moves", "unknown key test[2].expects"),
        ('key = "us-1"', 'keys = "us-1"', "unknown key test[0].expect.failed-clusters[1].keys"),
        ('"nothing"', '"nothng"', 'or "nothing"'),
        ('"nothing"', "[{}]", "say something"),
        ('expect.failed-clusters = "nothing"', "", "test[1].expect is missing"),
        ('expect.failed-clusters = "nothing"', "expect = {}", "expects nothing of any"),
        ('expect.failed-clusters = "nothing"', 'expect = "nothing"', "expect.NAME"),
        ('"9m59s", id = "us-1"', '"9m59s", id = "us1"', "needs a type and a workspace"),
        ('"9m59s"', '"9 minutes"', "10m30s"),
        ('"9m59s"', "2999-01-01T00:00:00Z", "between 1970 and now"),
        ('at = "0s"', 'at = "2m"', "arrives before"),
        ("events = [", 'until = "20m"\nevents = [', "expected after `until`"),
        ('events_file = "events.jsonl"', "", "needs events"),
        ("events.jsonl", "absent.jsonl", "absent.jsonl"),
        ("config =", 'query = "from events"\nconfig =', "one of config and query"),
        ('config = "tailwatch.toml"', 'query = "from events"\nprincipal = "sam"', "there is no policy"),
        ('config = "tailwatch.toml"', 'query = "from event"', "parse_error"),
    ],
)
def test_a_slip_is_refused(edited, old, new, said):
    outcome = edited(old, new)
    assert (outcome.status, outcome.out) == (2, "")
    assert said in outcome.err


def test_windows_late_events_and_duplicates(inline):
    outcome = inline(
        "from events | window 1m grace 5s | summarize count() as n",
        f"""
        events = [
          {{ {HOST}, event_id = "twice" }},
          {{ at = "10s", id = "a", event_id = "twice" }},
          {{ at = "2m", time = "30s", id = "a" }},
        ]
        expect = [{{ at = "1m5s", row.n = 1 }}, {{ at = "2m", kind = "late", row.eventId = "event-3" }}]
        """,
    )
    assert outcome.status == 0, outcome


def test_until_stops_the_clock(inline):
    test = f'events = [{{ {HOST} }}]\nexpect = "nothing"\nuntil = '
    assert [inline("from resources | for 1h", test + until).status for until in ('"59m"', '"1h"')] == [0, 1]


def test_dotted_columns_nulls_timestamps_and_rankings(inline):
    query = "from events | project resource.reporter.instance_id, previous.id, event.operation, event.time"
    test = f"""
        start = 2025-03-01T12:00:00Z
        events = [{{ {HOST}, reporter.instance_id = "r" }}, {{ at = "1s", id = "a" }}]
        [[test.expect]]
        row = {{ resource.reporter.instance_id = "r", event.operation = "created" }}
        null = ["previous.id"]
        [[test.expect]]
        row = {{ "event.operation" = "updated", event.time = 2025-03-01T13:00:01+01:00 }}
    """
    assert inline(query, test).status == 0
    assert inline(query, test + 'null = ["previous.id"]').status == 1

    top = "from events | sort by resource.data.n desc | limit 2 | project resource.data.n as n"
    test = (
        f'events = [{{ {HOST}, data.n = 1 }}, {{ id = "a", data.n = 2 }}]\nexpect = [{{ kind = "ranking" }}, '
    )
    assert inline(top, test + "{ rows = [{ n = 2 }, { n = 1 }] }]").status == 0
    assert inline(top, test + "{ rows = [{ n = 2 }] }]").status == 1


def test_a_file_that_gives_no_events_cannot_pass_for_silence(inline, examples):
    (examples / "broken.gz").write_bytes(gzip.compress(b'{"type": "other"}\n'))
    (examples / "empty.jsonl").touch()
    broken, empty = (
        inline("from events", f'events_file = "{name}"\nexpect = "nothing"')
        for name in ("broken.gz", "empty.jsonl")
    )
    assert (broken.status, empty.status) == (1, 1)
    assert "broken.gz:1" in broken.out


def test_a_group_that_passes_from_the_start_waits_from_the_start_of_the_test(inline):
    query = "from resources | summarize count() as n | where n < 2 | for 10m"
    test = f"""
    events = [{{ at = "0s", {HOST} }}]
    expect = [{{ at = "10m", kind = "enter", row = {{ n = 1 }} }}]
    """
    outcome = inline(query, test)
    assert outcome.status == 0, outcome.out


def test_a_lookup_follows_a_reporters_own_id_and_time_passes_for_age_and_keep(inline):
    query = (
        "from resources | lookup c where c.reporter.local_resource_id = resource.data.on"
        " | where c is not null and age(resource) > 1d | until c.data.up | keep 5m | project c.id as on"
    )
    test = f"""
        events = [
          {{ id = "c", type = "k8s_cluster", workspace = "prod", reporter.local_resource_id = "shop" }},
          {{ at = "1h", {HOST}, data.on = "shop" }},
          {{ at = "2d", id = "a" }},
          {{ at = "2d1h", id = "c", data.up = true }},
        ]
        expect = [
          {{ at = "1d1h1ms", kind = "enter", row.on = "c" }},
          {{ at = "2d1h5m", kind = "leave" }},
          {{ at = "3d1ms", kind = "enter" }},
        ]
    """
    outcome = inline(query, test)
    assert outcome.status == 0, outcome.out


@pytest.mark.parametrize(
    ("ending", "until"), [("where n < 1", 'until = "2d"'), ("where n < lag(n, 1d)", 'until = "9d"')]
)
def test_a_rule_fires_on_an_empty_local_day(inline, ending, until):
    expected = '{ at = "1d1h10s", row.n = 0 }'
    query = f'from events | window 1d in "Atlantic/Azores" | summarize count() as n | {ending}'
    test = f"events = [{{ {HOST} }}]\nexpect = [{expected}]"
    outcome = inline(query, f"{until}\n{test}")
    assert outcome.status == 0, outcome.out
    assert "give an `until`" in inline(query, test).err


def test_a_baseline_by_group_needs_no_until(inline):
    query = "from events | window 1h every 20m | group by resource.id | summarize count() as n"
    test = f'events = [{{ {HOST} }}]\nexpect = "nothing"'
    outcome = inline(f"{query} | where n < lag(n, 1d)", test)
    assert outcome.status == 0, outcome.err


@pytest.mark.parametrize(
    ("expected", "passes"),
    [
        ('severity = "high", summary = "pay: a is low", labels = { team = "pay", level = "high" }', True),
        ('labels.zone = "", runbook = ""', True),
        ('severity = "low"', False),
        ('summary = "pay: a is high"', False),
        ('labels.team = "search"', False),
        ('labels.level = ""', False),
    ],
)
def test_an_alert_is_compared_as_a_sink_would_get_it(run, examples, expected, passes):
    (examples / "c.toml").write_text('include = ["rule.toml"]')
    (examples / "rule.toml").write_text(
        """[subscriptions.hot]
        teams = ["pay"]
        query = "from resources | project resource.data.level as level, resource.data.zone as zone"
        alert.severity = "{level}"
        alert.summary = "{team}: {key} is {level}"
        alert.labels = { level = "{level}", zone = "{zone}" }"""
    )
    (examples / "t.toml").write_text(
        f"""config = "c.toml"
        [[test]]
        name = "an alert keeps the severity and labels that it fired with"
        events = [{{ {HOST}, data.level = "high" }}, {{ id = "a", data.level = "low" }}]
        expect.hot-pay = [{{ kind = "enter" }}, {{ kind = "update", {expected} }}]"""
    )

    outcome = run("test", "t.toml", "--format", "text")

    assert outcome.status == (0 if passes else 1)
    assert passes or outcome.out.count(f"  {expected.split()[0].partition('.')[0]} ") == 3
