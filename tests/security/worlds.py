"""Histories that differ only in what one principal may not see.

A history is a list of acts, and an act a list of steps: a time to tick at, a Change, or a coroutine function
that is given the running world. To hide a new kind of thing, add a function to DISGUISES, or a Secret
to plot.py.
"""

from dataclasses import dataclass, replace

from tests.properties import streams
from tests.properties.naive.log import Change
from tests.properties.naive.values import Time
from tests.properties.queries import SHAPES, Query, random_query
from tests.security.plot import Secret, opening

ACTS = 3
_FRANK = [
    Query("from events"),
    Query("from events | project eventId, previous, changed(resource.data) as changed"),
    Query("from resources"),
    Query("from events | window 2s grace 0s | group by resource.id | summarize count() as n"),
]
_WITH_MEMORY = [
    Query(
        "from events | window 2s grace 0s | summarize count() as n, collect(resource.id, 9) as ids,"
        " last(previous) as before, percentile(resource.data.n, 75) as p | where n <= coalesce(lag(n, 2s), 9)"
        " | project n, ids, before, p, lag(n, 2s) as was, lag(ids, 4s) as were"
    ),
    Query(
        'from events | window 1d in "Asia/Tokyo" grace 20s | summarize count() as n, last(concat(previous.id,'
        ' hour(event.time, "Asia/Tokyo"), any(x in coalesce(previous.data.x, []) where x = 1))) as text'
    ),
    Query(
        'from events | match partition by true not resource.data.status = "FAILED" until a: true within 3s'
    ),
]
"""Each says something about other events than its own, of which some could be hidden."""
OF_INSIGHTS = [
    Query("from insights"),
    Query("from insights | window 2s grace 0s | group by insight.status | summarize count() as n"),
    Query("from insights | sort by insight.supersedes desc | limit 2"),
    Query('from insights | match a: insight.revision = 1 next b: insight.status = "confirmed" within 1s'),
]


@dataclass(frozen=True)
class Hidden:
    change: Change
    moves_out: bool
    """The principal's views learn that the resource has gone, and no more."""
    moves_clock: bool


@dataclass(frozen=True)
class Case:
    grants: dict
    state_entries: int
    queries: list
    acts: list
    start: int
    page_size: int

    def allows(self, workspace, kind):
        return _allows(self.grants, workspace, kind)


def random_case(rng):
    grants = streams.restricted_grants(rng)
    stream = streams.random_stream(rng, 75)
    steps = list(_classified(rng, stream, grants))
    cuts = [0, *sorted(rng.sample(range(10, len(steps)), ACTS - 1)), len(steps)]
    acts = [opening(at) + steps[cuts[at] : cuts[at + 1]] for at in range(ACTS)]
    acts[-1].append(streams.after_everything(stream))
    queries = _FRANK + _WITH_MEMORY + [random_query(rng, shape) for shape in SHAPES] + OF_INSIGHTS
    start = streams.START + rng.randrange(8000)
    return Case(grants, rng.choice([2, 4, 10_000]), queries, acts, start, rng.choice([1, 2, 5]))


def as_it_was(rng, case, step):
    if isinstance(step, Secret):
        return [step.step]
    return [step.change if isinstance(step, Hidden) else step]


def with_ticks(rng, case, step):
    if isinstance(step, Secret):
        return []
    if not isinstance(step, Hidden):
        return [step]
    return [step.change if step.moves_out else step.change.arrival]


def with_other_events(rng, case, step):
    """More or fewer, of the same resource or of others, and with the same clock."""
    if isinstance(step, Secret):
        return []
    if not isinstance(step, Hidden):
        at = step if isinstance(step, int) else 0
        return [step, *(_stranger(rng, case, at or streams.START - 9000) for _ in range(rng.randrange(3)))]
    change = step.change
    others = [_stranger(rng, case, change.arrival) for _ in range(rng.randrange(3) + step.moves_clock)]
    if not change.session and (step.moves_out or rng.random() < 0.5):
        if change.operation != "deleted":
            others.insert(0, _stranger(rng, case, change.arrival, change.reported["id"]))
        else:
            others.insert(0, change)
    return others


def with_neighbours(rng, case, step):
    """Other principals use the same names and queries, in this world alone."""
    query, principal = rng.choice(case.queries), rng.choice(["ops", "neighbour"])
    name, removes = f"s{rng.randrange(len(case.queries))}", rng.random() < 0.2

    async def intrude(world):
        reader, body = world.reader(principal), {"query": query.text, "parameters": query.parameters}
        await reader.ask("subscriptions.put", body | {"start": "earliest"}, name)
        await reader.ask("query", body)
        await reader.replay("subscribe", body)
        if removes:
            await reader.ask("subscriptions.delete", name=name)

    return with_other_events(rng, case, step) + [intrude] * (rng.random() < 0.1)


DISGUISES = [with_ticks, with_neighbours]


def history(rng, case, disguise):
    return [[each for step in act for each in disguise(rng, case, step)] for act in case.acts]


def _allows(grants, workspace, kind):
    return workspace in grants and (grants[workspace] is None or kind in grants[workspace])


def _classified(rng, stream, grants):
    """What comes into sight is reported whole: a field that is left out keeps its last value, by design."""
    places, sessions, known, clock = {}, {}, {}, 0
    for item in stream:
        if isinstance(item, int):
            clock = max(clock, item)
            yield item
            continue
        if item.event_id in known:
            yield from known[item.event_id]
            continue
        key, reported = item.reported["id"], dict(item.reported)
        before = places.pop(key, (None, None))
        was_visible = _allows(grants, *before)
        if item.operation == "deleted":
            visible = was_visible
        else:
            if item.session:
                reported["workspace_id"] = sessions.setdefault(key, rng.choice(streams.WORKSPACES))
            elif not was_visible:
                reported = _whole(rng, item.time) | reported
            places[key] = reported.get("workspace_id", before[0]), reported["type"]
            visible = _allows(grants, *places[key])
        change = replace(item, reported=reported)
        known[item.event_id] = [change] * visible
        yield change if visible else Hidden(change, was_visible, change.arrival > clock)
        clock = max(clock, change.arrival)


def _whole(rng, time):
    return {
        "workspace_id": rng.choice(streams.WORKSPACES),
        "data": streams.random_data(rng),
        "labels": {"team": rng.choice(streams.STRINGS)},
        "updated_at": Time(time),
    }


def _stranger(rng, case, arrival, resource=None):
    places = [(each, kind) for each in [*streams.WORKSPACES, "vault"] for kind in streams.TYPES]
    workspace, kind = rng.choice([place for place in places if not case.allows(*place)])
    resource = resource or f"{rng.choice('ahz')}-other-{rng.randrange(4)}"
    reported = _whole(rng, arrival) | {"id": resource, "type": kind, "workspace_id": workspace}
    return Change(f"other-{rng.getrandbits(64)}", "updated", arrival - rng.randrange(9000), arrival, reported)
