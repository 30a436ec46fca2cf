"""Lists the sources to scrape: from the settings, Kaiwo's variables and service discovery."""

import logging
import os
from collections.abc import Iterator
from datetime import timedelta
from urllib.parse import quote, urlsplit

from django.db import transaction
from django.utils import timezone

from controlplane.cluster import labels
from controlplane.cluster.kube.client import Kube
from controlplane.cluster.kube.errors import ClusterError
from controlplane.cluster.models import Exporter, Pod
from controlplane.cluster.settings_spec import Endpoint, MetricsSettings
from controlplane.foundation.errors import Invalid
from controlplane.foundation.leases import once_every
from controlplane.foundation.queries import in_batches
from controlplane.foundation.schema import Json, validate

logger = logging.getLogger(__name__)

Kind = Exporter.Kind

LAST_START = timedelta(seconds=15)  # a source not started by then goes first in the next cycle
PROMETHEUS_TIMEOUTS = 6  # multiplies the timeout: one query covers every node
_KAIWO_PREFIXES = ("GPU_PREEMPTION_", "RESOURCE_MONITORING_")
_DISCOVERY_CYCLES = 4
# Label -> the suffixes that identify an exporter. EndpointSlices inherit a Service's labels.
_SERVICE_LABELS = {
    "app": ("dcgm-exporter", "amdgpu-metrics-exporter"),
    "app.kubernetes.io/name": ("dcgm-exporter",),
    "app.kubernetes.io/service": ("-metrics-exporter",),
}
_USUAL_PORTS = (9400, 5000)
_DISCOVERY = Exporter(url="discovery", kind=Kind.DISCOVERED)  # records a failed discovery


def with_kaiwo_variables(metrics: MetricsSettings) -> MetricsSettings:
    """Default the endpoint and interval from Kaiwo's variables, skipping invalid values."""
    for prefix in _KAIWO_PREFIXES:
        url, interval = (
            os.getenv(prefix + name) for name in ("METRICS_ENDPOINT", "POLLING_INTERVAL")
        )
        for field, value in (("endpoints", url and [url]), ("interval", interval)):
            if value and field not in metrics.model_fields_set:
                try:
                    checked = getattr(validate(MetricsSettings, {field: value}), field)
                except Invalid as error:
                    logger.warning("Skipping a %s variable: %s", prefix, error)
                else:
                    metrics = metrics.model_copy(update={field: checked})
    return metrics


def lifetime(metrics: MetricsSettings) -> timedelta:
    """How long a reading counts as current: a cycle or two may run late."""
    return 3 * metrics.interval + 2 * metrics.timeout


def longest_cycle(metrics: MetricsSettings) -> timedelta:
    timeouts = PROMETHEUS_TIMEOUTS if metrics.prometheus else 1
    return 2 * LAST_START + timeouts * metrics.timeout


def refresh_sources(metrics: MetricsSettings, kube: Kube) -> list[Exporter]:
    """Sync the Exporter rows with the sources that should be scraped, and return those."""
    stored = {source.url: source for source in Exporter.objects.all()}
    wanted = {source.url: source for source in _wanted(metrics, kube, stored)}
    for url, source in wanted.items():
        old = stored.get(url)
        if old and (old.kind, old.node) == (source.kind, source.node) and not source.error:
            wanted[url] = old
    gone = list(stored.keys() - wanted.keys())
    new = [source for url, source in wanted.items() if source is not stored.get(url)]
    if gone or new:
        with transaction.atomic():
            for urls in in_batches([*gone, *(source.url for source in new)]):
                Exporter.objects.filter(url__in=urls).delete()
            Exporter.objects.bulk_create(new, batch_size=500)
    return [source for source in wanted.values() if source.url != _DISCOVERY.url]


def _wanted(metrics: MetricsSettings, kube: Kube, stored: dict[str, Exporter]) -> list[Exporter]:
    if not metrics.enabled:
        return []
    listed = [_listed(endpoint) for endpoint in metrics.endpoints]
    if metrics.prometheus:
        listed.append(Exporter(url=metrics.prometheus, kind=Kind.PROMETHEUS))
    if not metrics.discovers:
        return listed
    found = [source for source in stored.values() if source.kind == Kind.DISCOVERED]
    if once_every("discovery", metrics.interval * _DISCOVERY_CYCLES):
        try:
            found = list(discover(kube, metrics.namespaces))
        except ClusterError as error:
            since = stored[_DISCOVERY.url].since if _DISCOVERY.url in stored else timezone.now()
            message = f"Cannot look for exporters: {error}"
            found.append(Exporter(_DISCOVERY.url, Kind.DISCOVERED, error=message, since=since))
    return [*found, *listed]


def _listed(endpoint: Endpoint) -> Exporter:
    parts = urlsplit(endpoint.url)
    url = endpoint.url if parts.path.strip("/") else parts._replace(path="/metrics").geturl()
    return Exporter(url=url, kind=Kind.LISTED, node=endpoint.node or "")


def discover(kube: Kube, namespaces: list[str]) -> Iterator[Exporter]:
    """The pods behind the Services of NVIDIA's and AMD's exporters."""
    # Skip workloads' pods: a user could give one an exporter's labels to forge readings.
    workloads = set(Pod.objects.exclude(workload_uid=None).values_list("uid", flat=True))
    for group in _endpoint_slices(kube, namespaces):
        ports = [port["port"] for port in group.get("ports") or [] if port.get("port")]
        port = next((usual for usual in _USUAL_PORTS if usual in ports), ports and ports[0])
        for endpoint in group.get("endpoints") or []:
            pod = endpoint.get("targetRef") or {}
            if port and pod.get("kind") == "Pod" and pod.get("uid") not in workloads:
                url = _address(kube, group["metadata"]["namespace"], endpoint, port)
                yield Exporter(url=url, kind=Kind.DISCOVERED, node=endpoint.get("nodeName", ""))


def _endpoint_slices(kube: Kube, namespaces: list[str]) -> Iterator[Json]:
    for namespace in namespaces or [""]:
        for label, endings in _SERVICE_LABELS.items():
            for group in kube.list("discovery.k8s.io/v1", "EndpointSlice", namespace, label):
                label_set = group["metadata"]["labels"]
                # By its label too, since the watcher may not know a workload's pods yet.
                if label_set[label].endswith(endings) and labels.WORKLOAD not in label_set:
                    yield group


def _address(kube: Kube, namespace: str, endpoint: Json, port: int) -> str:
    if kube.transport.kubeconfig:  # from outside, pods' addresses cannot be reached
        pod = quote(endpoint["targetRef"]["name"], safe="")
        return f"/api/v1/namespaces/{namespace}/pods/{pod}:{port}/proxy/metrics"
    host = endpoint["addresses"][0]
    return f"http://[{host}]:{port}/metrics" if ":" in host else f"http://{host}:{port}/metrics"
