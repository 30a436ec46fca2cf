from collections.abc import Iterator

from django.http import HttpResponse
from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from rest_framework.request import Request

from certification.metrics import CertificationCollector
from controlplane.foundation.api import ApiView, Operation
from controlplane.operations.metrics import hardware, system, work

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"  # which every scraper reads


class Everything(Collector):
    def collect(self) -> Iterator[Metric]:
        for source in (system, work, hardware, CertificationCollector()):
            yield from source.collect()


class Metrics(ApiView):
    @Operation(
        "getMetrics",
        "Read the metrics, for Prometheus",
        other_replies={"text/plain": "# TYPE cellwright_gpus gauge\n"},
    )
    def get(self, request: Request) -> HttpResponse:
        return HttpResponse(generate_latest(Everything()), _TEXT_FORMAT)
