"""Write a report in Prometheus's text format."""

from collections.abc import Iterator, Mapping

from aiohttp import web
from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tailwatch.monitoring.catalogue import CATALOGUE
from tailwatch.monitoring.report import WorkerReport

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Scrape(Collector):
    def __init__(self, report: WorkerReport) -> None:
        self._report = report

    def collect(self) -> Iterator[Metric]:
        for metric in CATALOGUE:
            if (reading := metric.read(self._report)) is None:
                continue
            kind = CounterMetricFamily if metric.is_counter else GaugeMetricFamily
            family = kind(metric.name, metric.help, labels=metric.labels)
            for key, value in (reading if isinstance(reading, Mapping) else {(): reading}).items():
                family.add_metric([*map(str, key if isinstance(key, tuple) else (key,))], float(value))
            yield family
        yield from PROCESS_COLLECTOR.collect()


def metrics_response(report: WorkerReport) -> web.Response:
    return web.Response(body=generate_latest(_Scrape(report)), headers={"Content-Type": _CONTENT_TYPE})
