"""The assignor of Faust's group, which has `dealing.py` decide. It overrides private parts of Faust's own.

The members subscribe only to the owners topic, whose partitions stand for the duties. Faust would fetch any
topic that it subscribed to, record by record, and one that is missing or not permitted would disturb the
whole group. The source partitions are therefore dealt in the part of the assignment that tells every member
who has what.
"""

from collections.abc import Mapping
from typing import Any

import faust
from aiokafka.cluster import ClusterMetadata
from faust.assignor import PartitionAssignor
from faust.assignor.client_assignment import ClientAssignment, ClientMetadata
from faust.types.assignor import HostToPartitionMap

from tailwatch.agents.worker.dealing import Share, deal
from tailwatch.agents.worker.reading.plan import ReadingPlan
from tailwatch.runtime.clock import wall_clock


class _Member(ClientMetadata, serializer="json", include_metadata=False):
    """What a member tells the group's leader as it joins."""

    sources: Mapping[str, int] | None = None
    assigned_at: int = 0
    """When it got the assignment that it reports. A worker that was frozen reports an outdated one."""


class CostAssignor(PartitionAssignor):
    """Deals out the duties and the source partitions by their cost."""

    def __init__(self, app: faust.App, owners_topic: str, duties: int, plan: ReadingPlan) -> None:
        super().__init__(app)
        self._owners, self._duties, self._plan = owners_topic, duties, plan
        self._assigned_at = 0

    def reading(self) -> dict[str, dict[str, list[int]]]:
        """The source partitions of each member, by its URL and their topic."""
        return {
            url: {topic: numbers for topic, numbers in topics.items() if topic != self._owners}
            for url, topics in self.external_topic_distribution.items()
        }

    def on_assignment(self, assignment: Any) -> None:
        super().on_assignment(assignment)
        self._assigned_at = wall_clock()

    def ask_for_rebalance(self) -> None:
        """Join again. Kafka rebalances because this member's metadata has changed."""
        thread: Any = self.app.consumer._thread  # type: ignore[attr-defined]
        thread.thread_loop.call_soon_threadsafe(thread._consumer._coordinator.request_rejoin)

    @property
    def _metadata(self) -> ClientMetadata:
        url = str(self._url)
        return _Member(
            assignment=self._assignment,
            url=url,
            changelog_distribution={},
            external_topic_distribution={url: self.reading().get(url, {})},
            sources=self._plan.sources,
            assigned_at=self._assigned_at,
        )

    def _perform_assignment(self, cluster: ClusterMetadata, member_metadata: Mapping[str, Any]) -> Any:
        members: dict[str, Any] = {
            name: _Member.loads(each.user_data) for name, each in member_metadata.items()
        }
        self._update_member_urls(members)
        held = {
            name: Share(
                member.assignment.actives.get(self._owners, []),
                member.external_topic_distribution.get(member.url, {}),
            )
            for name, member in sorted(members.items(), key=lambda each: -each[1].assigned_at)
        }
        # The sequencer watches the source topics. The others know only what they saw when they started.
        informed = next((name for name, share in held.items() if 0 in share.duties), next(iter(held)))
        # A duty can be given only through a partition that the leader knows. Learning of more starts a
        # rebalance.
        duties = min(self._duties, len(cluster.partitions_for_topic(self._owners) or ()))
        shares = deal(held, duties, members[informed].sources or {})
        # Two members have the same URL if they are misconfigured. Nothing may go missing even then.
        by_url: HostToPartitionMap = {}
        for name, share in shares.items():
            topics = by_url.setdefault(members[name].url, {})
            for topic, numbers in ({self._owners: share.duties} | share.reading).items():
                topics[topic] = [*topics.get(topic, ()), *numbers]
        assignments = {
            name: ClientAssignment(actives={self._owners: share.duties}, standbys={})
            for name, share in shares.items()
        }
        return self._protocol_assignments(assignments, {}, by_url, {self._owners: 0})
