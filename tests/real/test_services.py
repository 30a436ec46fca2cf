"""A service, as another pod sees it through its name."""

from tests.real.harness.images import BASE
from tests.support import wait_for

# Like most model servers, it takes a while to load, and at SIGTERM it stops listening and
# finishes the requests that it has.
SERVER = """#!/usr/bin/python3
import os, signal, threading, time
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{os.environ['VERSION']} {os.uname().nodename}".encode())

    def log_message(self, *_):
        pass

time.sleep(3)
server = HTTPServer(("", 8080), Handler)
signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=server.shutdown).start())
server.serve_forever(0.05)
"""

CLIENT = """
import time, urllib.request
while True:
    try:
        print(urllib.request.urlopen("http://model:8080", timeout=20).read().decode(), flush=True)
    except OSError as error:
        print("failed", time.strftime("%T"), error, flush=True)
    time.sleep(0.02)
"""


def test_a_service_answers_every_request_while_it_rolls(cellwright, cluster, images):
    api, kube = cellwright.api, cluster.kube
    service = api.submit(
        "model",
        "exec /serve",
        type="service",
        image=images.derive(BASE, {"/serve": SERVER}),
        imagePullPolicy="IfNotPresent",
        replicas=2,
        gpusPerReplica=1,
        resources={"requests": {"cpu": "100m", "memory": "100Mi"}},
        ports=[8080],
        env=[{"name": "VERSION", "value": "old"}],
    )
    api.wait_for_phase(service, "RUNNING")
    client = kube.add_pod("client", container={"image": BASE, "command": ["python", "-c", CLIENT]})
    wait_for(lambda: kube.get("Pod", "client")["status"]["phase"] == "Running")

    def answers():
        return cluster.log(client).splitlines()

    def replicas_that_said(version):
        return len({line for line in answers() if line.startswith(version)})

    wait_for(lambda: replicas_that_said("old") == 2, "both replicas to answer")
    before = len(answers())
    change = {"spec": {"env": [{"name": "VERSION", "value": "new"}]}}
    api.patch(f"workloads/{service['metadata']['uid']}/", change)
    wait_for(lambda: replicas_that_said("new") == 2, "both new replicas to answer", timeout=120)
    assert [line for line in answers()[before:] if line.startswith("failed")] == []
