from http.client import HTTPConnection
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import PATIENCE_SECONDS

IMPATIENT_PROBES = {
    "TAILWATCH_METRICS_LISTEN": "127.0.0.1:0",
    "TAILWATCH_METRICS_MAX_DELAY": "3s",
    "TAILWATCH_METRICS_MAX_STALL": "3s",
}


def exposition(url, token=None):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE_SECONDS)
    try:
        connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {token}"} if token else {})
        answer = connection.getresponse()
        assert answer.status == 200, answer.read()
        return answer.read().decode()
    finally:
        connection.close()


def scrape(*urls):
    """Values summed over the processes, by name and by `name:label:label`."""
    values = {}
    for url in urls:
        for family in text_string_to_metric_families(exposition(url)):
            for sample in family.samples:
                for key in {sample.name, ":".join([sample.name, *sample.labels.values()])}:
                    values[key] = values.get(key, 0) + sample.value
    return values
