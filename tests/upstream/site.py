"""Workers that read a connector's topics, with rules that a stall would set off."""

import json

from tests.support.site import KafkaSite, Site
from tests.worker.deployment import by_subscription


class ConnectorSite(KafkaSite):
    def __init__(self, folder, topics, source, heartbeats, timeout, queries, more=""):
        self.topics, self.prefix, self.source = topics, f"w{source}"[:13], source
        self._heartbeats = f'heartbeat_topic = "{heartbeats}"\nheartbeat_timeout = "{timeout}"\n'
        for name, query in queries.items():
            more += f"""
                [subscriptions.{name}]
                principal = "alice"
                query = '''{query}'''
                start = "earliest"
                sinks = ["topic"]
            """
        more += f'[sinks.topic]\ntype = "kafka"\ntopic = "{self.prefix}.alerts"\n'
        Site.__init__(self, folder, more=more)

    def start(self, count=1, **variables):
        """Writes nothing to the source topic, which is the connector's."""
        return Site.start(self, count, **variables)

    def deliveries(self, name):
        alerts = (json.loads(record.value)["data"] for record in self.topics.read(f"{self.prefix}.alerts"))
        return by_subscription(alerts).get(name, [])

    def rows(self, name):
        return [each.get("row") or each for each in self.deliveries(name)]

    def status(self, number=0):
        return self.api("ops", number).ok("GET", "/v1/status")

    def _host_settings(self):
        return super()._host_settings() + self._heartbeats
