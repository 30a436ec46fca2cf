"""Times one whole measuring cycle beside prometheus_client's parser on the same text.

    python -m benchmarks.scrape --gpus 10000 --json

The exporters are synthetic: one for each 8-GPU node, 20 metrics a GPU with dcgm-exporter's labels,
served over HTTP by another process. Every GPU is held: on half of the nodes by one workload, on the
others by eight. All have an idle policy, and a tenth of them are idle.
"""

import json
import multiprocessing
import os
import statistics
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import groupby
from pathlib import Path
from typing import Any

import click
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness.postgresql import PostgreSQL

GPUS_A_NODE = 8
_STEADY = {
    **dict.fromkeys(["DEV_XID_ERRORS", "DEV_ROW_REMAP_FAILURE", "DEV_PCIE_REPLAY_COUNTER"], "0"),
    **dict.fromkeys(["DEV_UNCORRECTABLE_REMAPPED_ROWS", "DEV_CORRECTABLE_REMAPPED_ROWS"], "0"),
    **dict.fromkeys(["DEV_ENC_UTIL", "DEV_DEC_UTIL", "DEV_MEM_COPY_UTIL"], "0"),
    "DEV_SM_CLOCK": "1980",
    "DEV_MEM_CLOCK": "2619",
    "DEV_GPU_TEMP": "61",
    "DEV_MEMORY_TEMP": "68",
    "DEV_POWER_USAGE": "512.375000",
    "DEV_TOTAL_ENERGY_CONSUMPTION": "5551899580",
    "DEV_FB_FREE": "6913",
    "DEV_FB_USED": "74166",
    "DEV_FB_RESERVED": "480",
}


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    node: str
    gpus: range
    idle: bool


def make_jobs(gpus: int) -> list[Job]:
    jobs: list[Job] = []
    for number in range(gpus // GPUS_A_NODE):
        size = GPUS_A_NODE if number % 2 else 1
        for first in range(0, GPUS_A_NODE, size):
            held, idle = range(first, first + size), len(jobs) % 10 == 0
            jobs.append(Job(f"train-{len(jobs):05}", f"gpu-{number:05}", held, idle))
    return jobs


def exposition(jobs: list[Job], busy: int) -> str:
    """One node's scrape."""
    series = []
    for job in jobs:
        percent = 0 if job.idle else busy
        values = _STEADY | {
            "DEV_GPU_UTIL": str(percent),
            "PROF_GR_ENGINE_ACTIVE": f"{percent / 101:.6f}",
            "PROF_PIPE_TENSOR_ACTIVE": f"{percent / 200:.6f}",
        }
        series += [(_labels(job, index), values) for index in job.gpus]
    lines = []
    for name in series[0][1]:
        lines += [f"# HELP DCGM_FI_{name} Synthetic.", f"# TYPE DCGM_FI_{name} gauge"]
        lines += [f"DCGM_FI_{name}{{{labels}}} {values[name]}" for labels, values in series]
    return "\n".join(lines) + "\n"


def _labels(job: Job, index: int) -> str:
    serial = uuid.uuid5(uuid.NAMESPACE_DNS, f"{index}.{job.node}")
    return (
        f'gpu="{index}",UUID="GPU-{serial}",pci_bus_id="00000000:5{index}:00.0",'
        f'device="nvidia{index}",modelName="NVIDIA H100 80GB HBM3",Hostname="{job.node}",'
        f'DCGM_FI_DRIVER_VERSION="580.105.08",container="main",namespace="default",'
        f'pod="{job.name}-0"'
    )


@contextmanager
def exporters(pages: dict[str, list[bytes]]) -> Iterator[str]:
    """Serves /<node>, giving its pages in turn, so that the readings change every cycle."""
    served: Counter[str] = Counter()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            node = self.path.removeprefix("/")
            page = pages[node][served[node] % len(pages[node])]
            served[node] += 1
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(page), page))

    class Server(HTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.kill()
            process.join()


def fill_database(jobs: list[Job], url: str) -> None:
    """The rows that the watcher and the reconciler would have left."""
    from django.utils import timezone

    from controlplane.cluster.installation import current_settings, the_installation
    from controlplane.cluster.inventory.nodes import derive
    from controlplane.cluster.models import Installation, Node, Pod
    from workloads.models import Workload

    now, names = timezone.now(), sorted({job.node for job in jobs})
    the_installation()
    metrics = {"endpoints": [f"{url}/{name}" for name in names], "timeout": "1m"}
    Installation.objects.update(settings={"metrics": metrics}, listed_at=now)
    labels, allocatable = {"nvidia.com/gpu.product": "NVIDIA-H100"}, {"nvidia.com/gpu": GPUS_A_NODE}
    derived = derive(labels, allocatable, current_settings())
    Node.objects.bulk_create(Node(name=name, ready=True, **derived) for name in names)
    workloads = Workload.objects.bulk_create(
        Workload(
            name=job.name,
            namespace="default",
            queue_name="default",
            spec={"idle": {"enabled": True}},
            plan={},
            type="job",
            gpus=len(job.gpus),
            phase="RUNNING",
            guaranteed=True,
        )
        for job in jobs
    )
    Pod.objects.bulk_create(
        Pod(
            uid=str(uuid.uuid4()),
            namespace="default",
            name=f"{job.name}-0",
            workload_uid=workload.uid,
            node_name=job.node,
            requests={"cpu": 4000, "nvidia.com/gpu": workload.gpus},
            gpus=workload.gpus,
            phase="Running",
            created_at=now,
            bound_at=now,
        )
        for job, workload in zip(jobs, workloads, strict=True)
    )


def fill_recent_readings() -> None:
    """Each workload carries its last readings; time cycles with as many as there ever are."""
    from workloads.utilization.models import GpuWorkload

    now = int(time.time())
    GpuWorkload.objects.update(recent=[[now - 15 * n, 87.5, 87.5] for n in range(19, -1, -1)])


def time_cycle() -> dict[str, float]:
    from django.db import connection

    from controlplane.cluster import heartbeats
    from controlplane.cluster.metrics.scraping import metrics_settings
    from workloads.utilization.cycle import run_cycle

    statements = 0

    def count(execute: Any, *arguments: Any) -> Any:
        nonlocal statements
        statements += 1
        return execute(*arguments)

    heartbeats.beat("watcher")
    began, cpu = time.perf_counter(), time.process_time()
    with connection.execute_wrapper(count):
        run_cycle(metrics_settings())
    return {
        "cycleSeconds": time.perf_counter() - began,
        "cycleCpuSeconds": time.process_time() - cpu,
        "queries": statements,
    }


def check_cycle(jobs: list[Job]) -> None:
    """A cycle that is fast because it lost readings proves nothing."""
    from workloads.utilization.models import GpuWorkload

    found = Counter(GpuWorkload.objects.measured().values_list("phase", flat=True))
    expected = Counter("Idle" if job.idle else "Active" for job in jobs)
    if found != expected:
        raise click.ClickException(f"The cycle measured {dict(found)}, not {dict(expected)}.")


def time_stock_parser(texts: list[str]) -> dict[str, float]:
    began, cpu = time.perf_counter(), time.process_time()
    samples = sum(
        len(family.samples) for text in texts for family in text_string_to_metric_families(text)
    )
    return {
        "stockParserSeconds": time.perf_counter() - began,
        "stockParserCpuSeconds": time.process_time() - cpu,
        "samples": samples,
    }


def start_django(database_url: str) -> None:
    import django
    from django.core.management import call_command

    os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
    os.environ["CELLWRIGHT_DATABASE_URL"] = database_url
    django.setup()
    call_command("migrate", verbosity=0)


@contextmanager
def database(kind: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        if kind == "sqlite":
            yield f"sqlite:///{folder}/scrape.sqlite3"
            return
        Path(folder).chmod(0o711)  # under root, PostgreSQL runs as another user
        server = PostgreSQL(Path(folder) / "postgres")
        try:
            server.start()
            yield server.url("postgres")
        finally:
            server.stop()


@click.command(help=__doc__)
@click.option("--gpus", type=click.IntRange(GPUS_A_NODE), default=10_000, show_default=True)
@click.option("--cycles", type=click.IntRange(1), default=5, help="The median is reported.")
@click.option("--database", "kind", type=click.Choice(["sqlite", "postgresql"]), default="sqlite")
@click.option("--json", "as_json", is_flag=True)
def main(gpus: int, cycles: int, kind: str, as_json: bool) -> None:
    jobs = make_jobs(gpus)
    by_node = {node: list(its) for node, its in groupby(jobs, key=lambda job: job.node)}
    pages = {
        node: [exposition(its, busy).encode() for busy in (87, 93)] for node, its in by_node.items()
    }
    with exporters(pages) as url, database(kind) as database_url:
        start_django(database_url)
        fill_database(jobs, url)
        first = time_cycle()
        fill_recent_readings()
        # In turns, so that a machine whose speed drifts is as fast for the one as for the other.
        texts = [each[0].decode() for each in pages.values()]
        rounds = [(time_cycle(), time_stock_parser(texts[n::cycles])) for n in range(cycles)]
        check_cycle(jobs)
    figures = {name: statistics.median(cycle[name] for cycle, _ in rounds) for name in first}
    figures |= {name: sum(stock[name] for _, stock in rounds) for name in rounds[0][1]}
    figures = {
        "gpus": len(pages) * GPUS_A_NODE,
        "workloads": len(jobs),
        "textMiB": sum(len(each[0]) for each in pages.values()) / 2**20,
        "firstCycleSeconds": first["cycleSeconds"],
        **figures,
        "ratio": figures["cycleSeconds"] / figures["stockParserSeconds"],
    }
    rounded = {name: round(value, 3) for name, value in figures.items()}
    lines = (f"{name:24}{value:>12g}" for name, value in rounded.items())
    click.echo(json.dumps(rounded) if as_json else "\n".join(lines))


if __name__ == "__main__":
    main()
