"""Spread the fetching and decoding of the source topics over the workers.

Faust's group deals out the source partitions along with the duties (`plan.py`). The sequencer connects to
each worker that has some (`link.py`), and tells its reader where to start. The reader (`reader.py`) fetches,
decodes and sends, and the sequencer's feed (`feed.py`) hands the records to the merge as if it had fetched
them itself.

A reader stores nothing and needs no fencing, because only the sequencer decides what enters the log. Whenever
a reader fails, the sequencer goes on from the same offset with its own consumer. That is why records travel
over a connection and not through a topic, which would need its own ACLs, retention and flow control, and
would cost the brokers each record twice more.
"""
