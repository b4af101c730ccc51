"""The filter as an ordinary Faust agent, with a table of event ids and a table of resources.

Arguments: plain|tuned NAME BROKERS TOPIC PARTITIONS DATA_DIR
"""

import asyncio
import sys

import faust
import msgspec
import uvloop
from faust.serializers import codecs
from faust.utils.json import on_default


class FastJson(codecs.Codec):
    """Stands in for orjson, which Faust's `fast` extra brings and this project does not install."""

    def _loads(self, text):
        return msgspec.json.decode(text)

    def _dumps(self, value):
        return msgspec.json.encode(value, enc_hook=on_default)


def make_app(manner, name, brokers, topic, partitions, data_dir):
    tuning = {}
    if manner == "tuned":
        asyncio.set_event_loop(uvloop.new_event_loop())
        codecs.register("json", FastJson())
        # Without these, the changelog goes out in tiny requests, which cost a third of the speed.
        tuning = {"producer_linger": 0.02, "producer_max_batch_size": 512 * 1024}
    app = faust.App(
        name,
        broker=[f"kafka://{address}" for address in brokers.split(",")],
        store="rocksdb://",
        datadir=data_dir,
        key_serializer="json",
        web_enabled=False,
        topic_disable_leader=True,
        **tuning,
    )
    outbox = app.topic(topic)
    alerts = app.topic(f"{name}-alerts")
    resources = app.Table("resources", partitions=int(partitions), options={"driver": "rocksdict"})
    seen = app.Table("seen", partitions=int(partitions), options={"driver": "rocksdict"})

    @app.agent(outbox)
    async def falling_behind(stream):
        async for event in stream.events():
            event_id = event.headers["id"].decode()
            if event_id in seen:
                continue
            seen[event_id] = 1
            host, envelope = event.key["payload"], event.value["payload"]
            previous = resources.get(host)
            if not envelope:
                if previous:
                    del resources[host]
                continue
            resources[host] = resource = envelope["data"]
            before = previous and previous["resource_data"].get("pending_updates")
            after = resource["resource_data"].get("pending_updates")
            if before is not None and after is not None and before < 10 <= after:
                row = {"event": event_id, "id": host, "detail": resource["metadata"].get("workspace_id")}
                await alerts.send(value={"subscription": "filter", "row": row})

    return app


if __name__ == "__main__":
    # At a quieter level Faust shows a spinner, and turns on debug records for every event to drive it.
    faust.Worker(make_app(*sys.argv[1:]), loglevel="info").execute_from_commandline()
