"""What a reader makes of deliveries."""

from itertools import zip_longest

from tests.properties.naive.values import same, sorted_by


def essence(delivery):
    return {name: delivery[name] for name in ("kind", "key", "row", "rows", "partial") if name in delivery}


def assert_same(got, expected, context):
    """Python's own equality would take true for 1."""
    for at, (mine, theirs) in enumerate(zip_longest(got, expected)):
        if not same(mine, theirs):
            raise AssertionError(f"{context}\nitem {at} is {mine}\ninstead of {theirs}")


def contents(deliveries):
    """The rows that a reader of a view or ranking holds. Each delivery must follow from those before it."""
    ranking, held = [], []
    for delivery in deliveries:
        if delivery["kind"] == "ranking":
            assert not same(ranking, delivery["rows"])
            ranking = delivery["rows"]
        elif delivery["kind"] != "notice":
            member = [delivery["key"], delivery["row"]]
            at = next((at for at, (key, _) in enumerate(held) if same(key, member[0])), None)
            assert (at is None) == (delivery["kind"] == "enter")
            if at is not None:
                assert same(held.pop(at), member) == (delivery["kind"] == "leave")
            if delivery["kind"] != "leave":
                held.append(member)
    return ranking + sorted_by(held, lambda member: member[0] if isinstance(member[0], list) else member[:1])
