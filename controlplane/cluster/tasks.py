from celery import shared_task

from controlplane.cluster.inventory import node_labels, upkeep
from controlplane.cluster.metrics import scraping


@shared_task(name="cluster.scrape_slow_targets")
def scrape_slow_targets() -> None:
    scraping.scrape_slow_targets()


@shared_task(name="cluster.label_nodes")
def label_nodes() -> None:
    node_labels.label_nodes()


@shared_task(name="cluster.taint_gpu_nodes")
def taint_gpu_nodes() -> None:
    upkeep.taint_gpu_nodes()
