"""What a subscription delivers depends on the log that it sees, and on nothing else."""

from itertools import islice, pairwise

import pytest
from msgspec.structs import replace

from tailwatch.pipeline.log.entries import Event, Tick
from tests.properties.examples import examples
from tests.properties.in_memory import MemoryHost, define, entries_of
from tests.properties.naive.log import as_seen, sequence
from tests.properties.on_disk import FORGETFUL, RESTARTING, STEADY
from tests.properties.queries import SHAPES, random_query
from tests.properties.reader import assert_same
from tests.properties.streams import after_everything, random_grants, random_stream, restricted_grants


def one_of_each_shape(rng, grants=random_grants, copies=1):
    return [define(random_query(rng, s), grants(rng), f"{s}-{n}") for s in SHAPES for n in range(copies)]


def in_random_batches(rng, items):
    cuts = sorted(rng.sample(range(1, len(items)), rng.randint(1, 8)))
    return [items[start:end] for start, end in pairwise([0, *cuts, len(items)])]


def run(definitions, batches):
    host = MemoryHost(definitions)
    for batch in batches:
        host.apply(batch)
    return host.deliveries


def without_phase(deliveries):
    """The phase says when the subscription was made, which is what these runs differ in."""
    return [delivery | {"phase": None} for delivery in deliveries]


def test_batches_change_nothing():
    for rng in examples("batches", 15):
        definitions, entries = one_of_each_shape(rng), entries_of(random_stream(rng))
        assert run(definitions, in_random_batches(rng, entries)) == run(definitions, [entries])


def test_many_subscriptions_each_get_what_they_would_alone():
    for rng in examples("together", 10):
        definitions, entries = one_of_each_shape(rng, copies=5), entries_of(random_stream(rng))
        together = run(definitions, [entries])
        for definition in definitions:
            alone = MemoryHost([definition])
            subscription = alone.subscriptions[definition.name]
            alone.engine.remove(subscription)
            subscription.program.term = None
            alone.engine.add(subscription)
            alone.apply(entries)
            assert_same(together[definition.name], alone.deliveries[definition.name], definition)


def test_removing_subscriptions_leaves_the_others_in_the_index():
    for rng in examples("removal", 10):
        definitions, entries = one_of_each_shape(rng, copies=5), entries_of(random_stream(rng))
        expected, host = run(definitions, [entries]), MemoryHost(definitions)
        staying = dict(host.subscriptions)
        for batch in in_random_batches(rng, entries):
            host.engine.remove(staying.pop(rng.choice(list(staying))))
            host.apply(batch)
        for name in staying:
            assert_same(host.deliveries[name], expected[name], name)


@pytest.mark.parametrize("pace", [STEADY, RESTARTING, FORGETFUL], ids=["steady", "restarting", "forgetful"])
def test_a_shard_on_disk_gives_what_an_engine_in_memory_gives(host, pace):
    for rng in examples(f"disk {pace}", 8):
        stream = random_stream(rng)
        stream.append(after_everything(stream))
        host.begin(pace)
        host.configure(one_of_each_shape(rng))
        host.catch_up()
        first = host.replica.head.global_seq
        for batch in in_random_batches(rng, stream):
            host.append(batch)
            host.catch_up()
        entries = [host.replica.entry(seq) for seq in range(first + 1, host.replica.head.global_seq + 1)]
        for name, definition in host.replica.definitions.items():
            expected = run([definition], [entries])[name]
            assert_same(without_phase(host.deliveries[name]), without_phase(expected), definition)


def test_hidden_events_could_as_well_be_ticks():
    replaced = 0
    for rng in examples("hidden", 40):
        grants, stream = restricted_grants(rng), random_stream(rng)
        definitions, entries = one_of_each_shape(rng, lambda _, grants=grants: grants), entries_of(stream)
        log = sequence(stream)
        ever_seen = {moment.identity for moment in log if as_seen(moment, grants).event}
        censored = [
            entry
            if type(entry) is Event and (entry.resource.id, entry.resource.origin) in ever_seen
            else Tick(entry.global_seq, entry.stamp)
            for entry in entries
        ]
        replaced += sum(mine != theirs for mine, theirs in zip(entries, censored, strict=True))
        expected, got = run(definitions, [entries]), run(definitions, [censored])
        for definition in definitions:
            assert_same(got[definition.name], expected[definition.name], definition)
    assert replaced > 100


def test_the_phase_is_the_same_when_a_reader_passes_over_entries():
    """A subscription that is behind skips hidden entries, so a later entry fires its timers."""
    timed = 0
    for rng in examples("passing over", 40):
        stream = random_stream(rng)
        *entries, last = entries_of([*stream, after_everything(stream)])
        grants, made_at = restricted_grants(rng), rng.choice(entries).stamp
        definitions = [
            replace(each, created_at=made_at)
            for each in one_of_each_shape(rng, lambda _, grants=grants: grants)
        ]
        ticks = (Tick(each.global_seq, made_at - 1) for each in entries if each.stamp >= made_at)
        before = [each for each in entries if each.stamp < made_at]
        hosts = MemoryHost(definitions), MemoryHost(definitions)
        for host, between in zip(hosts, ([], list(islice(ticks, 1))), strict=True):
            for subscription in host.subscriptions.values():
                subscription.channel.watermark = 0
            host.apply([*before, *between, *entries[len(before) :], last])
        for name, expected in hosts[1].deliveries.items():
            assert_same(hosts[0].deliveries[name], expected, name)
            timed += len({each["phase"] for each in expected}) == 2
    assert timed > 20
