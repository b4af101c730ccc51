"""Brokers of the harness's own. Each worker reaches them through links of its own, which can be cut."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.kafka.local import LocalKafka
from tests.support.ports import reserving_addresses
from tests.support.proxy import Link


class Cluster:
    def __init__(self, size, workers):
        # A broker tells a client of the listeners with the name by which that client came.
        names = ["PLAINTEXT", "CONTROLLER", *(f"WORKER{n}" for n in range(workers))]
        with reserving_addresses() as reserve:
            nodes = [{name: reserve() for name in names} for _ in range(size)]
            self.links = [[Link(node[name]) for node in nodes] for name in names[2:]]
            """By worker, then broker."""
            self.brokers = [LocalKafka(settings=self._settings(nodes, number)) for number in range(size)]
        self.addresses = [node["PLAINTEXT"] for node in nodes]

    def start(self):
        with ThreadPoolExecutor() as pool:  # none is ready until most are there
            list(pool.map(LocalKafka.start, self.brokers))

    def close(self):
        for broker in self.brokers:
            broker.close()
        for links in self.links:
            for link in links:
                link.close()

    def _settings(self, nodes, number):
        node, replicas, in_sync = nodes[number], str(len(nodes)), str(len(nodes) // 2 + 1)
        advertised = {"PLAINTEXT": node["PLAINTEXT"]}
        advertised |= {f"WORKER{n}": links[number].address for n, links in enumerate(self.links)}
        return {
            "node.id": str(number + 1),
            "listeners": _listed(node),
            "advertised.listeners": _listed(advertised),
            "listener.security.protocol.map": ",".join(f"{name}:PLAINTEXT" for name in node),
            "controller.quorum.voters": ",".join(
                f"{n}@{each['CONTROLLER']}" for n, each in enumerate(nodes, 1)
            ),
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": in_sync,
            "min.insync.replicas": in_sync,
            "broker.heartbeat.interval.ms": "500",
            "num.network.threads": "1",
            "num.io.threads": "2",
        }


def _listed(addresses):
    return ",".join(f"{name}://{address}" for name, address in addresses.items())
