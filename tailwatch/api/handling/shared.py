"""The state that all requests to one server share."""

import asyncio
from typing import NamedTuple
from weakref import WeakValueDictionary

from tailwatch.agents.audit.polls import Polls
from tailwatch.agents.host.alerts.firing import FiringCopies
from tailwatch.agents.host.base import Host
from tailwatch.api.handling.memory_pool import MemoryPool
from tailwatch.api.handling.stream_queue import StreamQueue
from tailwatch.api.handling.throttle import Slots
from tailwatch.pipeline.ad_hoc.log_warnings import LogInspection
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.tables.storage.memory import budget


class Watch(NamedTuple):
    """The inspection of a principal's subscriptions. It is kept, so each request reads only new entries."""

    subject: object
    """The grants, indexes and subscriptions for which the inspection holds."""
    programs: dict[str, Program]
    inspection: LogInspection


class Shared:
    """A server's host, quotas, memory pool and queues."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.streams = Slots("streams open")
        self.queries = Slots("one-off queries running")
        self.stopping = False
        http = host.node.settings.http
        self.peer_tls = http.client_context() if http.cert_file else True
        self.memory = MemoryPool(budget().requests)
        self.stream_queue = StreamQueue(host.node.scheduler)
        self.firing = FiringCopies(host.node)
        self.polls = Polls()
        self.watches: dict[str, Watch] = {}
        self.inspection_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.unaudited_scrapes: dict[str, tuple[float, int]] = {}
        """For each principal, when a scrape is next audited, and how many have not been."""

    @property
    def open_streams(self) -> int:
        return self.streams.in_use
