"""`age`, `for`, `until` and `keep` agree with a model that works out the whole view at every millisecond."""

from dataclasses import dataclass, replace

import pytest

from tests.properties.examples import examples
from tests.properties.in_memory import MemoryHost, define, entries_of
from tests.properties.linked import PACES, append_while_running, durably, linked_stream, paged, streamed
from tests.properties.naive.log import Change, may_see, sequence
from tests.properties.queries import Query
from tests.properties.reader import assert_same, contents, essence
from tests.properties.streams import START, random_grants

LOOKUP = 'lookup c where c.type = "k8s_cluster" and c.data.name = resource.data.on'
# Each condition with its meaning, given a resource, its cluster or {}, and the clock.
CONDITIONS = {
    "resource.data.n > 2": lambda own, c, now: (own["n"] or 0) > 2,
    'resource.type = "host" and resource.data.n >= 1': lambda own, c, now: own["type"] == "host" and own["n"],
    "age(resource) > 6ms": lambda own, c, now: now - own["time"] > 6,
    "9ms >= age(resource) and age(resource) >= 2ms": lambda own, c, now: 2 <= now - own["time"] <= 9,
    "c.data.n > 1": lambda own, c, now: (c.get("n") or 0) > 1,
    "age(c) < 5ms or resource.data.n = 4": lambda own, c, now: (c and now - c["time"] < 5) or own["n"] == 4,
}


@dataclass(frozen=True)
class Rule:
    where: str
    group: str | None
    """None for a plain view, and "" for the one group of all."""
    counts_fresh: bool
    hold: int
    until: bool
    keep: int

    @property
    def query(self):
        stages = [
            "from resources",
            *[LOOKUP] * ("c." in self.where or "(c)" in self.where),
            f"where {self.where}",
        ]
        if self.group is not None:
            stages += [f"group by resource.{self.group} as k"] * bool(self.group)
            counted = "count_if(age(resource) < 12ms)" if self.counts_fresh else "count()"
            stages += [f"summarize {counted} as n", "where n != 1" if not self.group else "where n > 1"]
        stages += [f"for {self.hold}ms"] * bool(self.hold)
        stages += ["until resource.data.n = 0" if self.group is None else "until n = 0"] * self.until
        stages += [f"keep {self.keep}ms"] * bool(self.keep)
        return Query(" | ".join([*stages, f"project {'resource.data.n as ' * (self.group is None)}n"]))

    @property
    def has_short_memory(self):
        return not self.until and not (self.hold and self.keep)


def random_rule(rng):
    group = rng.choice([None, None, None, "workspace_id", "type", ""])
    hold, keep = rng.choice([0, 0, 2, 7]), rng.choice([0, 0, 3, 8])
    return Rule(rng.choice(list(CONDITIONS)), group, rng.random() < 0.3, hold, rng.random() < 0.4, keep)


class Model:
    def __init__(self, rule, grants):
        self.rule, self.grants, self.deliveries = rule, grants, []
        self.shown, self._live, self._waits = {}, {}, {}
        self._now, self._number = 0, 0
        self._settle()

    def take(self, moments):
        for moment in moments:
            if not self._now:  # whatever waits, waits from when the log begins
                self._now, self._waits = moment.stamp, {}
                self._settle()
            while self._now < moment.stamp:
                self._now += 1
                self._settle(by_start="age(" not in self.rule.query.text)
            self._number += 1
            if moment.event:
                resource = moment.event["resource"]
                self._live[resource["id"]] = (
                    resource | (resource["data"] or {}) | {"time": moment.effective_time}
                )
                if moment.event["event"]["operation"] == "deleted":
                    del self._live[resource["id"]]
                self._settle()
        return self

    def regrant(self, grants, is_narrower):
        self.grants = grants
        self._settle(keeps_empty=not is_narrower)

    def contents(self):
        return [
            [key if self.rule.group is None else list(key), self.shown[key]] for key in sorted(self.shown)
        ]

    def _rows(self):
        """Each key that exists, with whether it passes, and its row."""
        rule, rows, groups = self.rule, {}, {(): 0} if self.rule.group == "" else {}
        visible = [each for _, each in sorted(self._live.items()) if may_see(self.grants, each)]
        for own in visible:
            clusters = (
                c for c in visible if c["type"] == "k8s_cluster" and own["on"] and c["name"] == own["on"]
            )
            passes = bool(CONDITIONS[rule.where](own, next(clusters, {}), self._now))
            rows[own["id"]] = passes, {"n": own["n"]}
            if passes and rule.group is not None:
                key = (own[rule.group],) if rule.group else ()
                groups[key] = groups.get(key, 0) + (not rule.counts_fresh or self._now - own["time"] < 12)
        if rule.group is None:
            return rows
        return {key: (n > 1 or (n == 0 and not key), {"n": n}) for key, n in groups.items()}

    def _settle(self, by_start=False, keeps_empty=True):
        rule, rows, made = self.rule, self._rows(), []
        for key in sorted({*rows, *self.shown, *self._waits}):
            old, wait = self.shown.get(key), self._waits.pop(key, (self._now, self._number))
            passes, row = rows.get(key, (False, old))
            belongs = passes or bool(old and rule.until and key in rows and row["n"] != 0)
            may_linger = key in rows or (rule.group is not None and keeps_empty)
            if (
                belongs != bool(old)
                and may_linger
                and self._now - wait[0] < (rule.keep if old else rule.hold)
            ):
                self._waits[key], belongs = wait, bool(old)
            new = self.shown[key] = row if belongs else None
            if new is None:
                del self.shown[key]
            if new != old:
                kind = "update" if old and new else "enter" if new else "leave"
                delivery = {"kind": kind, "key": key if rule.group is None else list(key), "row": new or old}
                made.append((wait[1] * by_start, delivery))
        self.deliveries += (delivery for _, delivery in sorted(made, key=lambda each: each[0]))


def test_it_delivers_what_the_model_does_and_keeps_nothing_of_what_has_gone():
    kinds = set()
    for rng in examples("over time", 40):
        stream, grants, rules = linked_stream(rng), random_grants(rng), [random_rule(rng) for _ in range(4)]
        end = sequence(stream)[-1].stamp
        last = {each.reported["id"]: each for each in stream if not isinstance(each, int)}
        stream += [replace(each, event_id=f"end {name}", operation="deleted") for name, each in last.items()]
        stream.append(end + 30)
        host = MemoryHost([define(rule.query, grants, str(number)) for number, rule in enumerate(rules)])
        host.apply(entries_of(stream))
        for number, rule in enumerate(rules):
            expected = Model(rule, grants).take(sequence(stream)).deliveries
            assert_same(map(essence, host.deliveries[str(number)]), expected, (rule.query, grants))
            kinds |= {(rule.group is None, each["kind"]) for each in expected}
            space = host.subscriptions[str(number)].space
            if rule.group != "":
                assert (space.entries, space.weight, space.scan(b"", b"\xff", 1)) == (0, 0, []), rule.query
    assert len(kinds) == 6


@pytest.mark.parametrize("pace", PACES)
def test_a_shard_delivers_it_at_any_pace(host, pace):
    for rng in examples(f"over time {pace}", 2):
        stream, grants, rules = linked_stream(rng), random_grants(rng), [random_rule(rng) for _ in range(6)]
        made = durably(host, rng, PACES[pace], stream, [rule.query for rule in rules], grants)
        for rule, got in zip(rules, made, strict=True):
            assert_same(got, Model(rule, grants).take(sequence(stream)).deliveries, (rule.query, grants))


def as_if_started(rule, grants, log):
    """The model of a subscription that starts after this log. With `until`, it goes by `where` and `for`."""
    model = Model(replace(rule, until=False, keep=0) if rule.until else rule, grants).take(log)
    model.rule, model.deliveries = (
        rule,
        [{"kind": "enter", "key": key, "row": row} for key, row in model.contents()],
    )
    return model


def assert_starts_as(got, model, log, context):
    size = len(model.deliveries)
    assert_same(contents(got[:size]), model.contents(), context)
    assert_same(got[size:], model.take(log).deliveries[size:], context)


@pytest.mark.parametrize("pace", ["steady", "hurried and restarting"])
def test_a_late_start_a_stream_and_a_page_hold_what_one_that_had_always_run_would(host, pace):
    for rng in examples(f"late over time {pace}", 4):
        stream, grants, cut = linked_stream(rng), random_grants(rng), rng.randint(5, 35)
        log, rules = sequence(stream), {str(number): random_rule(rng) for number in range(6)}
        host.begin(PACES[pace])
        host.append(stream[:cut])
        host.configure([define(rule.query, grants, name, "now") for name, rule in rules.items()])
        position = host.replica.head.global_seq
        append_while_running(host, rng, stream[cut:])
        for name, rule in rules.items():
            context, got = (rule.query, grants, cut), [essence(each) for each in host.deliveries[name]]
            assert_same(streamed(host.replica, rng, rule.query, grants, position), got, context)
            if rule.until or rule.has_short_memory:
                model = as_if_started(rule, grants, log[:cut])
                rows = paged(host.replica, rng, rule.query, grants, position)
                assert_same(rows, [row for _, row in model.contents()], context)
                assert_starts_as(got, model, log[cut:], context)


@pytest.mark.parametrize("pace", PACES)
def test_new_grants_change_only_what_they_show_or_hide(host, pace):
    for rng in examples(f"grants over time {pace}", 2):
        stream, grants = linked_stream(rng), random_grants(rng)
        models = {str(number): Model(random_rule(rng), grants) for number in range(6)}
        host.begin(PACES[pace])
        for start in range(0, len(stream), 15):
            host.configure([define(model.rule.query, grants, name) for name, model in models.items()])
            append_while_running(host, rng, stream[start : start + 15])
            former, grants = define(Query(""), grants).grants, random_grants(rng)
            for name, model in models.items():
                model.take(sequence(stream)[start : start + 15])
                assert_same(
                    contents(host.deliveries[name]), model.contents(), (model.rule.query, model.grants)
                )
                model.regrant(grants, not define(Query(""), grants).grants.covers(former))


@pytest.mark.parametrize("start", ["now", "earliest"])
@pytest.mark.parametrize("pace", ["steady", "hurried and restarting"])
def test_an_edit_keeps_what_is_firing_even_without_the_log_that_made_it_fire(host, pace, start):
    kept = 0
    for rng in examples(f"edits over time {pace} {start}", 3):
        stream, grants, cut = linked_stream(rng), random_grants(rng), rng.randint(20, 40)
        rules = [random_rule(rng) for _ in range(8)]
        rules = {
            str(at): replace(rule, until=rule.until or rule.group is None) for at, rule in enumerate(rules)
        }
        host.begin(PACES[pace])
        host.configure([define(rule.query, grants, name, start) for name, rule in rules.items()])
        append_while_running(host, rng, stream[:cut])
        host.replica.trim(host.replica.head.global_seq)
        host.deliveries.clear()
        edited = {
            name: Query(rule.query.text.replace("|", "| where true |", 1)) for name, rule in rules.items()
        }
        host.configure([define(query, grants, name, start) for name, query in edited.items()])
        host.catch_up()
        for name, rule in rules.items():
            model = Model(rule, grants).take(sequence(stream[:cut]))
            assert_same(contents(host.deliveries[name]), model.contents(), (rule.query, grants))
            kept += len(model.shown)
        stored = {key[1:25].decode() for key, _ in host.store.state_table.scan(b"o", b"p")}
        assert stored == {each.incarnation for each in host.replica.definitions.values()}
    assert kept > 10


def test_what_until_holds_outlasts_a_gap_in_the_log(host):
    query = Query("from resources | where resource.data.n > 90 | until resource.data.n < 80")
    reports = [{"id": "h", "type": "host", "data": {"n": n}} for n in (95, 85, 86)]
    host.begin()
    host.configure([define(query)])
    for number, reported in enumerate(reports):
        host.append([Change(f"e{number}", "updated", START + number, START + number, reported)])
        if number == 0:
            host.catch_up()
    assert host.replica.trim(host.replica.head.global_seq - 1)
    host.catch_up()
    told = [
        each.get("code") or (each["kind"], each["row"]["resource"]["data"]["n"])
        for each in host.deliveries["s"]
    ]
    assert told == [("enter", 95), "gap", ("enter", 85), ("update", 86)]


@pytest.mark.parametrize(
    ("before", "after", "key"),
    [
        ("group by resource.id |", "", []),
        ("", "group by resource.id |", ["h"]),
        ("group by resource.id |", "group by resource.id, resource.type |", ["h", "host"]),
        ("group by resource.id |", "group by resource.type |", ["host"]),
    ],
)
def test_an_edit_of_group_by_leaves_none_of_the_old_groups(host, before, after, key):
    host.begin()
    host.append([Change("e", "updated", START, START, {"id": "h", "type": "host"})])
    for grouping in (before, after):
        host.deliveries.clear()
        text = f"from resources | {grouping} summarize count() as n | keep 5m | project n"
        host.configure([define(Query(text), start="now")])
        host.catch_up()
    assert [(each["key"], each["row"]) for each in host.deliveries["s"]] == [(key, {"n": 1})]
