"""A watcher in the test's own process, and exporters whose every byte the test decides."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.db import connection

from tests.support.waiting import wait_for


@contextmanager
def watching():
    from controlplane.cluster.watcher.process import Watcher

    watcher = Watcher()

    def run():
        try:
            watcher.run()
        finally:
            connection.close()

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield watcher
    finally:
        watcher.stop()
        thread.join()


def watcher_problem():
    from controlplane.cluster import heartbeats

    return next((each.message for each in heartbeats.problems() if each.part == "watcher"), "")


@pytest.fixture
def watcher(kube, transactional_db):
    """Keeps the test's database current with `kube`."""
    with watching() as running:
        wait_for(lambda: not watcher_problem(), "the first list")
        yield running


def dcgm(*gpus, host="n1"):
    """A synthetic scrape. Each GPU is a dict of its labels and its metrics, without DCGM_FI_."""
    lines = []
    for index, gpu in enumerate(gpus):
        metrics = {key: value for key, value in gpu.items() if key.startswith(("DEV_", "PROF_"))}
        labels = {"gpu": index, "Hostname": host} | {k: gpu[k] for k in gpu.keys() - metrics.keys()}
        if "pod" in labels:
            labels.setdefault("namespace", "default")
        text = ",".join(f'{key}="{value}"' for key, value in labels.items())
        lines += [f"DCGM_FI_{name}{{{text}}} {value}\n" for name, value in metrics.items()]
    return "".join(lines)


class Exporters:
    """`pages[name]` is the text at `url(name)`, or a function that is given the request."""

    def __init__(self):
        self.pages = pages = {}

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                page = pages[self.path.split("/")[1]]
                with suppress(ConnectionError):
                    page(self) if callable(page) else self.reply(page)

            def reply(self, text, status=200, length=None):
                body = text.encode()
                self.send_response(status)
                self.send_header("Content-Length", str(length or len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

        self.server = Server(("127.0.0.1", 0), Handler)

    def url(self, name):
        return f"http://127.0.0.1:{self.server.server_port}/{name}/metrics"

    def publish(self, **pages):
        """Serve these pages, and list every page in the settings."""
        from controlplane.cluster.installation import update_settings

        self.pages.update(pages)
        update_settings({"metrics": {"endpoints": list(map(self.url, self.pages))}}, actor=None)


@pytest.fixture
def exporters():
    served = Exporters()
    with served.server:
        threading.Thread(target=served.server.serve_forever, args=[0.01], daemon=True).start()
        yield served
        served.server.shutdown()


def add_node_row(name, gpus=8, product="NVIDIA-H100-80GB-HBM3", **columns):
    from controlplane.cluster.installation import current_settings
    from controlplane.cluster.inventory.nodes import derive
    from controlplane.cluster.models import Node

    labels, allocatable = {"nvidia.com/gpu.product": product}, {"nvidia.com/gpu": gpus}
    columns |= derive(labels, allocatable, current_settings())
    return Node.objects.create(
        name=name, labels=labels, allocatable=allocatable, ready=True, **columns
    )
