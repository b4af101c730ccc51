"""A cursor behind retention has expired, and the error's own cursor goes on from what is left."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tailwatch.client import ApiError, Client, Keepalive, QueryWarning
from tests.support.records import change

IDS = 'from events | where resource.type = "host" | project resource.data.n as n'


def host(n):
    return change(f"host-{n}", {"n": n})


def refusal_of(read):
    try:
        list(read())
    except ApiError as error:
        return error
    return None


def check_expiry(site, read, press):
    """`read(cursor)` replays; `press(n)` adds an event, and with it time and bytes."""
    first, numbers = next(read(None)), count(10)

    def expires(cursor):
        press(next(numbers))
        return refusal_of(lambda: read(cursor))

    error = site.until(lambda: expires(first.cursor))
    assert (error.code, error.retryable) == ("cursor_expired", False)
    assert error.status in (410, None)

    def goes_on():
        """Retention is short here, and may overtake the fresh cursor too."""
        press(last := next(numbers))
        fresh = refusal_of(lambda: read(first.cursor)).cursor
        try:
            rest = [each.row["n"] for each in read(fresh)]
        except ApiError as again:
            if again.code != "cursor_expired":
                raise
            return False
        assert 2 not in rest and rest == sorted(set(rest))
        return last in rest

    site.until(goes_on)


@pytest.mark.parametrize("retention", ['log = "1s"', 'log = "5s"\nlog_bytes = 2000'], ids=["age", "size"])
def test_the_log(serve, retention):
    site = serve(more=f"[retention]\n{retention}").start()
    alice = Client(site.urls, "alice-token")

    def early_cursors():
        site.send(host(1), host(2))
        return next(alice.pages(IDS, page_size=1)).next_cursor

    page = site.until(early_cursors)
    check_expiry(
        site, lambda cursor: alice.subscribe(IDS, cursor=cursor, follow=False), lambda n: site.send(host(n))
    )
    error = site.until(lambda: refusal_of(lambda: alice.pages(IDS, cursor=page)))
    assert (error.code, error.status, error.cursor) == ("cursor_expired", 410, None)
    with pytest.warns(QueryWarning, match="beyond_retention"):
        assert {"n": 1} not in list(alice.query(IDS))
    assert {"n": 1} in list(alice.query("from resources | project resource.data.n as n")), "state is kept"


@pytest.mark.parametrize("retention", ['deliveries = "1s"', "deliveries_bytes = 4000"], ids=["age", "size"])
def test_deliveries(serve, retention):
    site = serve(more=f'[retention]\nlog = "3s"\n{retention}').start()
    alice = Client(site.urls, "alice-token")
    alice.put_subscription("ids", IDS)
    site.send(host(1), host(2))
    check_expiry(
        site,
        lambda cursor: alice.deliveries("ids", cursor=cursor, follow=False),
        lambda n: site.send(host(n)),
    )


def test_a_quiet_subscriptions_keepalive_cursor_does_not_expire(serve):
    site = serve(more='[retention]\nlog = "2s"\ndeliveries = "1s"').start()
    alice = Client(site.urls, "alice-token")
    alice.put_subscription("ids", IDS)
    site.send(host(1))

    def ad_hoc(cursor=None, **options):
        return alice.subscribe(IDS, cursor=cursor, **options)

    with ThreadPoolExecutor() as pool, ad_hoc() as quiet, alice.deliveries("ids") as stored:
        first, _ = next(quiet), next(stored)
        for event in quiet.events():
            site.send(change("hidden", workspace="staging"))
            if isinstance(event, Keepalive) and refusal_of(lambda: ad_hoc(first.cursor, follow=False)):
                break
        pool.submit(list, quiet)  # It goes on reading keep-alives, and so its cursor stays fresh.
        site.until(lambda: not list(alice.deliveries("ids", follow=False)))
        site.until(lambda: not refusal_of(lambda: ad_hoc(quiet.cursor, follow=False)))
    site.send(host(2))
    for resumed in (ad_hoc(quiet.cursor), alice.deliveries("ids", cursor=stored.cursor)):
        with resumed:
            delivery = next(resumed)
        assert (delivery.seq, delivery.row) == (2, {"n": 2})
