"""Plants a fault in the subscription named `poison`, in any process that has this folder on its PYTHONPATH.

`PLANT` is `WHERE:HOW`. The product itself has no failpoints.
"""

import ctypes
import os
import resource
import signal
import sys
import time

from tailwatch.pipeline.engine.sieve import Sieve
from tailwatch.pipeline.shards.member import Member
from tailwatch.pipeline.subscriptions.subscription import Channel, Subscription
from tailwatch.tables.state import cached_state

WHERE, HOW = os.environ["PLANT"].split(":")
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def announce():
    print(f"the planted fault strikes: {HOW}", file=sys.stderr, flush=True)


def strike():
    announce()
    if HOW == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif HOW == "segfault":
        ctypes.string_at(0)
    elif HOW == "hang":
        time.sleep(3600)
    raise {"raise": ZeroDivisionError, "memory": MemoryError}[HOW]


def plant(owner, name, is_fatal):
    original = getattr(owner, name)

    def planted(*arguments):
        if is_fatal(*arguments):
            strike()
        return original(*arguments)

    setattr(owner, name, planted)


def is_poison(holder):
    return holder.channel.definition.name == "poison"


def spoil_row(channel, kind, row=None, *_):
    """It is not fatal yet, but JSON cannot hold it."""
    if channel.definition.name == "poison" and row == {"id": "fatal"}:
        announce()
        row["id"] = object()


if WHERE in ("event", "index"):
    plant(Subscription, "offer", lambda self, seen: is_poison(self) and seen.resource.id == "fatal")
if WHERE == "index":
    plant(Sieve, "__init__", lambda _, members, *__: any(map(is_poison, members)))
if WHERE == "row":
    plant(Channel, "emit", spoil_row)
if WHERE == "snapshot":
    plant(Subscription, "load", lambda self, *_: is_poison(self))
if WHERE == "compile":
    plant(Member, "compile", lambda self, *_: is_poison(self))
if WHERE == "state":
    plant(cached_state, "decode_state", lambda stored: b"venom" in stored)
