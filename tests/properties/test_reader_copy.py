"""A reader's copy of a view is right after any change of grants, whenever it was away and for how long."""

import msgspec
import pytest

from tailwatch.agents.host.shards.delivery_reader import DeliveryReader
from tailwatch.pipeline.ad_hoc.cursors import DeliveryMark
from tests.properties.examples import examples
from tests.properties.in_memory import define
from tests.properties.naive.values import same, sorted_by
from tests.properties.queries import VIEW_SHAPES, random_query
from tests.properties.reader import assert_same, contents
from tests.properties.streams import product_grants, random_grants, random_stream


class SettledShard:
    """What a reader asks of a shard's runner, of a shard that has caught up."""

    def __init__(self, host):
        self.store, self.insights, self.run_after = host.store, host.replica.insights, host.store.run_after
        self._deliveries = host.deliveries["s"]

    def stored_seq(self, _):
        return len(self._deliveries)


class Copy:
    def __init__(self, incarnation):
        self.mark, self.grants = DeliveryMark(incarnation, 0), None
        self.rows, self.ranking = [], []

    def read(self, shard, grants, most):
        """As one connection does, which is cut after so many deliveries."""
        if grants != self.grants:
            self.mark, self.grants = self.mark.under_other_grants(), grants
        reader, got = DeliveryReader(shard, grants, self.mark), []
        while len(got) < most and (run := reader.next_run()):
            got += reader.read(run, run.last_seq)
        for each in got[:most]:
            self.mark = each.mark
            yield self._apply(msgspec.json.decode(each.delivery))

    def contents(self):
        by_key = sorted_by(self.rows, lambda member: member[0] if isinstance(member[0], list) else member[:1])
        return self.ranking + by_key

    def _apply(self, delivery):
        if delivery["kind"] == "ranking":
            self.ranking = delivery["rows"]
        elif delivery["kind"] != "notice":
            others = [each for each in self.rows if not same(each[0], delivery["key"])]
            assert self.mark.in_doubt or (len(others) == len(self.rows)) == (delivery["kind"] == "enter")
            self.rows = others + ([] if delivery["kind"] == "leave" else [[delivery["key"], delivery["row"]]])
        return delivery


@pytest.mark.parametrize("shape", VIEW_SHAPES)
def test_a_copy_is_right_once_its_reader_has_caught_up(host, shape):
    withheld = 0
    for rng in examples(f"copy {shape}", 40):
        stream, query, copy = random_stream(rng), random_query(rng, shape), None
        host.begin()
        for at in range(0, len(stream), 4):
            if at == 0 or rng.random() < 0.6:
                grants = random_grants(rng)
                host.configure([define(query, grants)])
            host.append(stream[at : at + 4])
            host.catch_up()
            copy = copy or Copy(host.replica.definitions["s"].incarnation)
            most = rng.choice([0, 0, 0, 1, 2, 1000])
            got = list(copy.read(SettledShard(host), product_grants(grants), most))
            withheld += any(each.get("code") == "withheld" for each in got)
            if most == 1000:
                assert_same(copy.contents(), contents(host.deliveries["s"]), (query, at))
            if shape in ("view", "held-view"):
                assert_all_visible(host, copy, got, product_grants(grants))
    assert withheld


def assert_all_visible(host, copy, got, grants):
    for delivery in got:
        run = host.store.run_after(copy.mark.incarnation, delivery["seq"] - 1)
        if delivery["kind"] in ("enter", "update"):
            was_visible = all(grants.allow(*each) for each in run.shown[delivery["seq"] - run.first_seq])
            assert was_visible or [delivery["key"], delivery["row"]] in contents(host.deliveries["s"])
