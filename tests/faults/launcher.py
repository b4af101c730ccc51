"""`tailwatch`, with some of its functions wrapped so that the harness can reach inside.

Orders come on stdin and reports go to stdout, a line each. The product itself has no failpoints.
"""

import asyncio
import inspect
import json
import os
import signal
import sys
import threading
import time
from importlib import import_module

from aiokafka import AIOKafkaClient, AIOKafkaProducer
from aiokafka.errors import KafkaConnectionError

from tailwatch.agents.host.node import Node
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.sinks.dispatch.sending import Sender
from tailwatch.agents.sinks.kinds.file import FileSink
from tailwatch.agents.sinks.kinds.kafka import KafkaSink
from tailwatch.agents.worker.reading.link import Link, Records
from tailwatch.agents.worker.sequencing.log_writer import KafkaLogWriter
from tailwatch.cli.main import main
from tailwatch.pipeline.output.deliveries import decode_delivery
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.shards.shard_store import ShardStore
from tests.faults.plants import PLANTS

_STALLED_SECONDS = 3
orders = {
    "die_at": None,
    "clock_ahead": 0,
    "hold_shards": False,
    "freeze_at": None,
    "hide_topic": None,
    "refuse_faust": False,
    "plant": None,
}


def report(*words):
    os.write(1, json.dumps(words).encode() + b"\n")


def reach(step):
    if orders["die_at"] == step:
        report("died at", step)
        os.kill(os.getpid(), signal.SIGKILL)
    if orders["freeze_at"] == step:
        orders["freeze_at"] = None
        report("frozen")
        os.kill(os.getpid(), signal.SIGSTOP)


def around(owner, name, before=None, after=None):
    """`before` and `after` name the steps on each side of a method."""
    method = getattr(owner, name)

    def plain(*arguments, **options):
        reach(before or "")
        result = method(*arguments, **options)
        reach(after or "")
        return result

    async def awaited(*arguments, **options):
        reach(before or "")
        result = await method(*arguments, **options)
        reach(after or "")
        return result

    setattr(owner, name, awaited if inspect.iscoroutinefunction(method) else plain)


def wrap_transactions():
    begin, send, commit = (
        getattr(AIOKafkaProducer, name) for name in ("begin_transaction", "send_batch", "commit_transaction")
    )

    def duty(producer):
        manager = producer._txn_manager
        return ((manager and manager.transactional_id) or "").rpartition(".")[2]

    def reach_in(producer, step):
        reach(f"{duty(producer).partition('-')[0]}: {step}")

    async def begin_transaction(producer):
        reach_in(producer, "before its transaction")
        await begin(producer)

    async def send_batch(producer, *arguments, **options):
        sent = await send(producer, *arguments, **options)
        sent.add_done_callback(lambda _: reach_in(producer, "after its first write"))
        return sent

    async def commit_transaction(producer):
        reach_in(producer, "before the commit")
        committing = asyncio.get_running_loop().call_later(0.001, reach_in, producer, "during the commit")
        try:
            await commit(producer)
        finally:
            committing.cancel()
        reach_in(producer, "after the commit")
        report("did", duty(producer))

    for wrapper in (begin_transaction, send_batch, commit_transaction):
        setattr(AIOKafkaProducer, wrapper.__name__, wrapper)


def wrap_readers():
    send = Link.send

    async def watched(link, message):
        if not isinstance(message, Records):
            return await send(link, message)
        reach("reader: before it sends")
        await send(link, message)
        reach("reader: after it has sent")
        return report("did", "reading")

    Link.send = watched


def wrap_turns():
    take_turn = ShardRunner.take_turn

    async def held(runner):
        await (asyncio.sleep(0.1) if orders["hold_shards"] else take_turn(runner))

    publish = ShardRunner._publish

    def watched(runner, runs):
        reach("shard: when it has new deliveries" if runs else "")
        publish(runner, runs)

    ShardRunner.take_turn, ShardRunner._publish = held, watched


def wrap_shipments():
    """Report the messages that were on their way for so long that their shard may have moved."""
    send = Sender.send

    async def watched(sender, shipment, began):
        try:
            await send(sender, shipment, began)
        finally:
            if time.monotonic() - began > _STALLED_SECONDS:
                report("stalled", [decode_delivery(each.delivery).delivery_id for each in shipment.outgoing])

    Sender.send = watched


def wrap_metadata():
    """As when the network fails just as a client asks about a topic."""
    update = AIOKafkaClient._metadata_update

    async def failing(client, cluster, topics):
        return orders["hide_topic"] not in (topics or ()) and await update(client, cluster, topics)

    AIOKafkaClient._metadata_update = failing


def wrap_bootstrap():
    """As when the network fails just as Faust's consumer, which has a thread of its own, connects."""
    bootstrap = AIOKafkaClient.bootstrap

    async def failing(client):
        if orders["refuse_faust"] and threading.current_thread() is not threading.main_thread():
            raise KafkaConnectionError("refused")
        await bootstrap(client)

    AIOKafkaClient.bootstrap = failing


def wrap_clock():
    true_ns = time.time_ns
    time.time_ns = lambda: true_ns() + orders["clock_ahead"] * 1_000_000
    time.time = lambda: time.time_ns() / 1e9


def follow_orders():
    """Unbuffered, so that none is lost when the product starts itself again."""
    with open(0, "rb", buffering=0, closefd=False) as lines:
        for line in lines:
            orders.update(json.loads(line))
            os.environ["FAULT_ORDERS"] = json.dumps(orders)
            report("obeyed")
    os.kill(os.getpid(), signal.SIGKILL)  # the harness is gone


def await_first_orders():
    """It is started ahead of time, since importing takes most of a start."""
    import_module(
        "tailwatch.agents.worker.worker" if sys.argv[1] == "worker" else "tailwatch.cli.commands.serve"
    )
    if "FAULT_ORDERS" not in os.environ:
        with open(0, "rb", buffering=0, closefd=False) as lines:
            os.environ["FAULT_ORDERS"] = lines.readline().decode() or sys.exit()
    orders.update(json.loads(os.environ["FAULT_ORDERS"]))


if __name__ == "__main__":
    await_first_orders()
    if orders["plant"]:
        PLANTS[orders["plant"]].apply()
    wrap_transactions()
    wrap_readers()
    wrap_turns()
    wrap_shipments()
    wrap_metadata()
    wrap_bootstrap()
    wrap_clock()
    around(KafkaLogWriter, "commit", after="sequencer: after the local write")
    around(ShardStore, "commit", "shard: before the local write", "shard: after the local write")
    around(Node, "append", "replica: before a write", "replica: after a write")
    around(Replica, "settle", before="replica: while it is filled")
    for sink in (KafkaSink, FileSink):
        around(sink, "send", after="sink: before its cursor moves")
    threading.Thread(target=follow_orders, daemon=True).start()
    sys.argv[0] = "tailwatch"
    main()
