"""One subscription in Quix Streams. Arguments: filter|count|top NAME BROKERS TOPIC ALERTS STATE_DIR"""

import sys
from collections import Counter
from datetime import UTC, datetime, timedelta

from quixstreams import Application
from quixstreams.dataframe.windows import Collect, Count

_MINUTE, _GRACE = timedelta(minutes=1), timedelta(seconds=10)


def to_change(value, key, timestamp, headers, state):
    """State is scoped to the record's key, which a redelivery shares."""
    event = dict(headers)["id"].decode()
    if state.exists(event):
        return None
    state.set(event, 1)
    before, envelope = state.get("resource"), value["payload"]
    if envelope:
        after = envelope["data"]
        state.set("resource", after)
    else:
        after = before
        state.delete("resource")
    return after and {"event": event, "time": envelope.get("time"), "before": before, "after": after}


def falls_behind(change):
    before = change["before"] and change["before"]["resource_data"].get("pending_updates")
    after = change["after"]["resource_data"].get("pending_updates")
    return before is not None and after is not None and before < 10 <= after


def event_row(change):
    metadata = change["after"]["metadata"]
    return {"event": change["event"], "id": metadata["id"], "detail": metadata["workspace_id"]}


def event_time(change, key, timestamp, headers):
    if change["time"] is None:
        return timestamp
    time = datetime.fromisoformat(change["time"])
    return int(time.timestamp()) * 1000 + time.microsecond // 1000


def since(window):
    return f"{datetime.fromtimestamp(window['start'] / 1000, UTC):%Y-%m-%dT%H:%M:%S}.000Z"


def hosts(changes):
    """Only a record that reaches a window moves its time, so the sentinels are let through."""
    metadata = changes.set_timestamp(event_time).apply(lambda change: change["after"]["metadata"])
    return metadata.filter(lambda each: each["resource_type"] in ("host", "sentinel"))


def filtered(changes):
    return changes.filter(falls_behind).apply(event_row)


def counted(changes):
    windows = hosts(changes).group_by("workspace_id").tumbling_window(_MINUTE, _GRACE)
    closed = windows.agg(n=Count()).final(closing_strategy="partition")
    return closed.apply(
        lambda each, key, *_: {"since": since(each), "id": key, "n": each["n"]}, metadata=True
    )


def ranked(changes):
    def leaders(window):
        counts = sorted(Counter(window["ids"]).items(), key=lambda item: (-item[1], item[0]))
        return [{"since": since(window), "id": id, "n": n} for id, n in counts[:10]]

    windows = hosts(changes).group_by(lambda _: "all", name="all").tumbling_window(_MINUTE, _GRACE)
    return windows.agg(ids=Collect("id")).final().apply(leaders, expand=True)


def main(work, name, brokers, topic, alerts, state_dir):
    app = Application(brokers, consumer_group=name, auto_offset_reset="earliest", state_dir=state_dir)
    changes = app.dataframe(app.topic(topic)).apply(to_change, stateful=True, metadata=True).filter(bool)
    rows = {"filter": filtered, "count": counted, "top": ranked}[work](changes)
    rows.apply(lambda row: {"subscription": work, "row": row}).to_topic(app.topic(alerts))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
