"""A Kubernetes cluster of two real nodes, each with eight GPUs that exist only as a number."""

from controlplane.sandbox import hardware, programs
from controlplane.sandbox.control_plane import ControlPlane
from controlplane.sandbox.pki import Authority, Identity
from controlplane.sandbox.processes import LOOPBACK, Process
from tests.real.harness.commands import run
from tests.real.harness.images import Images
from tests.real.harness.network import API_SERVICE, HUB, STATE, node_address
from tests.real.harness.node import Node
from tests.support.kube import WORK_KINDS, KubeClient
from tests.support.servers import ADMISSION_POLICIES
from tests.support.waiting import wait_for

NODES = (1, 2)
GPUS = 8
GRACE = 1  # seconds; with none, a deleted pod would be gone before its containers were

FLAGS = {
    "etcd": ["--unsafe-no-fsync"],
    "kube-apiserver": [
        "--bind-address=0.0.0.0",
        f"--advertise-address={HUB}",
        "--endpoint-reconciler-type=lease",
        *ADMISSION_POLICIES["kube-apiserver"],
    ],
    "kube-controller-manager": ["--controllers=*", "--pvclaimbinder-sync-period=1s"],
}

COREFILE = """
.:53 {{
    bind {hub}
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig {kubeconfig}
    }}
}}
"""


class Cluster:
    def __init__(self):
        directory = STATE / "kubernetes"
        authority = Authority(directory / "pki")
        identity = _issue_for_every_address(authority)
        self.plane = ControlPlane(directory, flags=FLAGS, log_dir=STATE / "logs")
        self.kube = KubeClient.of(self.plane)
        self.kubeconfig = self.plane.kubeconfig
        for_nodes = directory / "nodes.kubeconfig"
        for_nodes.write_text(self.kubeconfig.read_text().replace(LOOPBACK, HUB))
        self.nodes = [Node(number, for_nodes, authority, identity) for number in NODES]
        self.images = Images(self.nodes)
        corefile = directory / "Corefile"
        corefile.write_text(COREFILE.format(hub=HUB, kubeconfig=self.kubeconfig))
        command = [programs.find("coredns"), "-conf", corefile]
        self._dns = Process("coredns", command, STATE / "logs" / "coredns.log")

    def start(self):
        self.plane.start_api()
        self.plane.start_controllers()
        self._dns.start()
        for node in self.nodes:
            node.start()
        for node in self.nodes:
            node.process.wait_ready()
        self.images.load_stock()
        for node in self.nodes:
            try:
                wait_for(lambda node=node: self._is_ready(node), f"{node.name} to be Ready")
            except AssertionError as error:
                error.add_note(node.process.tail(40))
                raise
            self._add_gpus(node)
        self.plane.controller_manager.wait_ready()
        wait_for(self._gpus_are_allocatable, "the kubelets to count the GPUs")

    def stop(self):
        for process in [*(node.process for node in self.nodes), self._dns, *self.plane.processes]:
            process.kill()

    def kubectl(self, *arguments, **options):
        own = ("--kubeconfig", self.kubeconfig, "--cache-dir", STATE / "kubectl")
        return run(programs.find("kubectl"), *own, *arguments, **options)

    def log(self, pod, container=None):
        """What a container has written so far. By default it is the pod's first."""
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        container = container or pod["spec"]["containers"][0]["name"]
        return self.kube.logs(name, namespace, container=container)

    def delete_pods(self):
        for pod in self.kube.list("Pod"):
            self.kube.delete(
                "Pod", pod["metadata"]["name"], pod["metadata"]["namespace"], grace=GRACE
            )

    def clear(self):
        """Delete what tests make in any namespace, and wait until its containers have gone."""

        def gone():
            left = []
            for kind in (*WORK_KINDS, "LimitRange", "PersistentVolume", "StorageClass"):
                for item in self.kube.list(kind, fields="metadata.namespace!=kube-system"):
                    name, namespace = item["metadata"]["name"], item["metadata"].get("namespace")
                    if name not in ("kubernetes", "kube-root-ca.crt"):
                        self.kube.delete(kind, name, namespace, grace=GRACE)
                        left.append(f"{kind} {name}")
            assert not left, left
            return True

        wait_for(gone, "the last test's objects to go")
        for node in self.nodes:
            self.kube.patch("Node", node.name, {"spec": {"unschedulable": None, "taints": None}})

    def _is_ready(self, node):
        stored = self.kube.get("Node", node.name)
        conditions = stored["status"]["conditions"] if stored else []
        return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)

    def _add_gpus(self, node):
        labels = hardware.MODELS["h100"].node_labels(GPUS)
        self.kube.patch("Node", node.name, {"metadata": {"labels": labels}})
        gpus = {hardware.NVIDIA_GPU: str(GPUS)}
        self.kube.patch_status("Node", node.name, {"capacity": gpus, "allocatable": gpus})

    def _gpus_are_allocatable(self):
        return all(
            hardware.NVIDIA_GPU in node["status"]["allocatable"] and not node["spec"].get("taints")
            for node in self.kube.list("Node")
        )


def _issue_for_every_address(authority):
    """The API server's certificate, which the kubelets share. Ours name only loopback."""
    identity = Identity(*(authority.directory / f"kube-apiserver.{end}" for end in ("crt", "key")))
    addresses = [LOOPBACK, HUB, API_SERVICE, *map(node_address, NODES)]
    names = [*(f"IP:{address}" for address in addresses), "DNS:kubernetes.default.svc"]
    run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"),
        *("-CA", authority.root.certificate, "-CAkey", authority.root.key),
        *("-subj", "/CN=kube-apiserver", "-addext", f"subjectAltName={','.join(names)}"),
        *("-addext", "basicConstraints=CA:FALSE"),
        *("-out", identity.certificate, "-keyout", identity.key),
    )
    return identity
