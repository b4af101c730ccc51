"""How far the log's clock may advance.

Each entry of the log has a stamp, which is the clock's time when the entry was made. Windows, patterns and
`for` follow these stamps and never the wall clock, so reading the log again gives the same deliveries.

Events move the clock, and so do ticks while no events come. But silence has two causes: nothing happened, or
the source has stalled. To tick through a stall would fire every rule about silence, and would make the
source's backlog late. There are two ways to tell these causes apart:

- `heartbeats.py` uses the connector's heartbeat topic, if one is configured.
- `activity.py` needs none. It expects a source that has been busy to go on sending.
"""
