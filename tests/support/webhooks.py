"""A mutating admission webhook on loopback, as a service mesh or a secret manager has one."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from controlplane.sandbox.pki import Authority
from controlplane.sandbox.processes import LOOPBACK
from tests.support.kube import pod_spec
from tests.support.waiting import wait_for

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        patch = [{"op": "add", "path": "/spec/containers/-", "value": self.server.sidecar}]
        answer = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch"}
        answer["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
        body = json.dumps({**review, "response": answer}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def sidecar_injector(kube, directory, sidecar):
    """Adds this container to every new pod."""
    authority = Authority(directory)
    with ThreadingHTTPServer((LOOPBACK, 0), _Handler) as server:
        context = authority.server_context(authority.issue("injector"))
        context.verify_mode = ssl.CERT_NONE  # the API server shows no certificate
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.sidecar = sidecar
        threading.Thread(target=server.serve_forever, daemon=True).start()
        trust = base64.b64encode(authority.root.certificate.read_bytes()).decode()
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        webhook = {
            "name": "injector.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [{**rule, "operations": ["CREATE"]}],
            "clientConfig": {"url": f"https://{LOOPBACK}:{server.server_port}/", "caBundle": trust},
        }
        configuration = {"metadata": {"name": "inject"}, "webhooks": [webhook]}
        kube.request("POST", _CONFIGURATIONS, json=configuration)
        try:
            wait_for(lambda: _containers_of_a_new_pod(kube) == 2, "the webhook to be called")
            yield
        finally:
            kube.request("DELETE", f"{_CONFIGURATIONS}/inject")
            wait_for(lambda: _containers_of_a_new_pod(kube) == 1, "the webhook to be forgotten")
            server.shutdown()


def _containers_of_a_new_pod(kube):
    pod = {"metadata": {"name": "trial"}, "spec": pod_spec()}
    made = kube.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", json=pod)
    return len(made.json()["spec"]["containers"])
