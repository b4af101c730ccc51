"""The keyring is rotated without a restart."""

from itertools import count

from tailwatch.client import Client
from tests.api.test_resume_retention import host, refusal_of

QUERY = "from events | where resource.id != $secret | project resource.data.n as n"
SECRET = {"secret_parameters": {"secret": "host-2"}}


def ring(*names):
    return "".join(f'[[keyring.keys]]\nid = "{name}"\nsecret = "{name * 16}"\n' for name in names)


def test_rotation(serve):
    site, reloads = serve(more=ring("old")).start(), count(1)
    alice = Client(site.urls, "alice-token")
    alice.put_subscription("kept", QUERY, **SECRET)
    site.send(host(1), host(2), host(3))

    def rotate(*names):
        site.configure(ring(*names))
        site.until_logged("reloaded the configuration", next(reloads))

    readers = [
        lambda cursor: alice.subscribe(QUERY, cursor=cursor, follow=False, **SECRET),
        lambda cursor: alice.deliveries("kept", cursor=cursor, follow=False),
        lambda cursor: alice.pages(QUERY, cursor=cursor, page_size=1, **SECRET),
    ]

    def first_cursors():
        ad_hoc, durable, pages = (list(read(None)) for read in readers)
        return ad_hoc[0].cursor, durable[0].cursor, pages[0].next_cursor

    def assert_resume(cursors):
        ad_hoc, durable, pages = (list(read(cursor)) for read, cursor in zip(readers, cursors, strict=True))
        assert [each.row for each in ad_hoc] == [each.row for each in durable] == pages[0].rows == [{"n": 3}]

    old = first_cursors()
    with alice.subscribe(QUERY, **SECRET) as ad_hoc, alice.deliveries("kept") as durable:
        for stream in (ad_hoc, durable):
            assert [next(stream).seq, next(stream).seq] == [1, 2]
        rotate("new", "old")
        assert_resume(old)
        new = first_cursors()
        rotate("new")
        assert_resume(new)
        for read, cursor in zip(readers, old, strict=True):
            error = refusal_of(lambda read=read, cursor=cursor: read(cursor))
            assert (error.status, error.code, error.cursor) == (409, "cursor_mismatch", None)

        site.send(host(4))
        for stream, read in zip((ad_hoc, durable), readers, strict=False):
            assert list(read(next(stream).cursor)) == [], "an open stream seals with the present key"

    site.restart()
    site.send(host(2), host(5))
    alice = Client(site.urls, "alice-token")
    assert alice.get_subscription("kept").secret_parameters == ["secret"], "it was sealed again"
    assert [each.row["n"] for each in alice.deliveries("kept", follow=False)] == [1, 3, 4, 5]
