import pytest

from tailwatch.pipeline.ad_hoc.cursors import Cursors, DeliveryMark, FeedMark, PageMark
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.keyring import Keyring
from tailwatch.pipeline.log.restores import Restore

FIRST = Restore(b"one", 0, global_seq=10, delivered={"i": 5})
SECOND = Restore(b"two", 0, global_seq=20, delivered={"i": 8})


def cursors(*restores, grants=b"g" * 16):
    return Cursors(lambda: Keyring([("a", b"k" * 32)], restores), b"asked", grants)


def feed_at(position, *, seq):
    return FeedMark(b"i", 0, 0, position, 0, in_snapshot=False, seq_at_position=3, seq=seq)


@pytest.mark.parametrize(
    "cursor",
    [
        "AcqXgRJAqtXmlAr5bP0o2lvTqc7HpTf1hEF7ax6ASnmL7SD8m8b-cpSPF74xJEx-SlIdfZlLw3IYsbt2Y6xT08YlP_RKAltbj0mM"
        "hJPy0R2H9-0QuAzdC49fDl9JEWnZoreMbilmJD_spmTjI6JV",
        "AcqXgRKuaDLaov2nrLyX1WnCemwQbp_RktM98_e-kG7R-bzX7pZ4gJzU95hKQV-MjFXjgdWmT4d5YpWQXB7Gb-ncCNlgFOGUhbxW"
        "l2w_jgRPuIcIGaKq-6m11E0_ae1A1e7t6UCIS6L1nFz2eo4m",
    ],
    ids=["sealed before the restore", "sealed after it"],
)
def test_a_cursor_of_the_first_version_opens(cursor):
    assert cursors(FIRST).open(cursor, DeliveryMark) == (DeliveryMark("i", 5), True)


@pytest.mark.parametrize(
    ("last_kept", "first_lost"),
    [
        (DeliveryMark("i", 5), DeliveryMark("i", 6)),
        (DeliveryMark("made since", 0), DeliveryMark("made since", 1)),
        (feed_at(10, seq=3), feed_at(10, seq=4)),
        (feed_at(9, seq=4), feed_at(11, seq=3)),
        (PageMark(0, as_of=10), PageMark(0, as_of=11)),
    ],
)
def test_a_cursor_is_judged_by_the_first_restore_that_followed_it(last_kept, first_lost):
    restored_twice, kind = cursors(FIRST, SECOND), type(last_kept)

    assert restored_twice.open(cursors().seal(last_kept), kind) == (last_kept, True)
    with pytest.raises(TailwatchError, match="restored from a backup"):
        restored_twice.open(cursors().seal(first_lost), kind)
    assert restored_twice.open(cursors(FIRST, SECOND).seal(first_lost), kind) == (first_lost, True)


def test_the_cursor_offered_for_a_lost_one_keeps_the_grants_that_it_was_sealed_under():
    lost = cursors(grants=b"former..").seal(DeliveryMark("i", 7, 6, True, 8))

    with pytest.raises(TailwatchError) as refusal:
        cursors(FIRST).open(lost, DeliveryMark)

    at_the_backup = DeliveryMark("i", 5, in_doubt=True)
    assert cursors(FIRST).open(refusal.value.cursor, DeliveryMark) == (at_the_backup, False)
