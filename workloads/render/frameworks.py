"""Sets up torch and MPI rendezvous between a Job's pods, without a training operator."""

import zlib
from dataclasses import dataclass
from importlib.resources import files

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from controlplane.cluster import labels
from controlplane.foundation.schema import Json
from workloads.render import commands, naming
from workloads.render.edits import extend
from workloads.render.plan import Identity, Plan
from workloads.render.volumes import OWN_NAME, OWN_PATH
from workloads.spec import Framework

MPI_FILES = f"{OWN_PATH}/mpi"
MPI_STATE = f"{OWN_PATH}/ssh"

_TORCH_PORT = "29500"
_HOST_PORTS = range(20000, 29500)  # below node ports and ephemeral ones
SSH_PORT = "2222"
SSH_PORT_VARIABLE = "CELLWRIGHT_SSH_PORT"
_INDEX = {
    "fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
}
_REDACTED = "(made anew for each attempt)"


@dataclass(frozen=True, slots=True)
class Run:
    plan: Plan
    identity: Identity
    name: str
    label_set: dict[str, str]
    template: Json
    dry: bool

    @property
    def main(self) -> Json:
        container: Json = self.template["spec"]["containers"][0]
        return container

    @property
    def processes(self) -> int:
        """The number of processes in each pod: one per GPU."""
        return max(self.plan.gpus_per_replica, 1)

    def host(self, index: int) -> str:
        if self.plan.replicas == 1:
            return "localhost"
        return f"{self.name}-{index}.{self.name}.{self.identity.namespace}.svc"

    def new(self, kind: str, **body: object) -> Json:
        return naming.new_object("v1", kind, self.name, self.identity, self.label_set, **body)


def prepare(run: Run) -> list[Json]:
    """Complete the pod template, and return the objects that must exist before the Job."""
    if run.plan.framework == Framework.TORCH:
        _set_up_torch(run)
        return _headless_service(run)
    if run.plan.framework == Framework.MPI:
        return [*_headless_service(run), *_set_up_mpi(run)]
    return []


def _headless_service(run: Run) -> list[Json]:
    if run.plan.replicas == 1:
        return []
    pod = run.template["spec"]
    pod["subdomain"] = run.name
    pod.pop("hostname", None)  # the Job names each pod by its index
    if pod.get("hostNetwork"):
        pod.setdefault("dnsPolicy", "ClusterFirstWithHostNet")
    selector = {key: run.label_set[key] for key in (labels.WORKLOAD, labels.ATTEMPT)}
    # The pods must resolve each other before any of them is ready.
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector}
    return [run.new("Service", spec=spec)]


def _set_up_torch(run: Run) -> None:
    """Set PET_* for torchrun, and RANK and the like for a program that is run directly."""
    replicas, port = str(run.plan.replicas), _TORCH_PORT
    if run.template["spec"].get("hostNetwork"):  # where another job may be listening
        port = str(_HOST_PORTS[zlib.crc32(run.name.encode()) % len(_HOST_PORTS)])
    commands.default_env(
        run.main,
        {
            "PET_NNODES": replicas,
            "PET_NPROC_PER_NODE": str(run.processes),
            "PET_NODE_RANK": _INDEX,
            "PET_MASTER_ADDR": run.host(0),
            "PET_MASTER_PORT": port,
            "MASTER_ADDR": run.host(0),
            "MASTER_PORT": port,
            "WORLD_SIZE": replicas,
            "RANK": _INDEX,
            "NODE_RANK": _INDEX,
        },
    )


def _set_up_mpi(run: Run) -> list[Json]:
    """The first pod is the launcher as well as a worker, so the gang has no pod without GPUs."""
    hostfile, hydra_hostfile = f"{MPI_FILES}/hostfile", f"{MPI_FILES}/hydra-hostfile"
    commands.default_env(
        run.main,
        {
            "CELLWRIGHT_MPI_INDEX": _INDEX,
            "CELLWRIGHT_MPI_STATE": MPI_STATE,
            SSH_PORT_VARIABLE: SSH_PORT,
            "MPI_HOSTFILE": hostfile,
            "OMPI_MCA_orte_default_hostfile": hostfile,
            "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
            "PRTE_MCA_prte_default_hostfile": hostfile,
            "PRTE_MCA_prte_keep_fqdn_hostnames": "true",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "HYDRA_HOST_FILE": hydra_hostfile,
            "I_MPI_HYDRA_HOST_FILE": hydra_hostfile,
        },
    )
    run.main["command"] = [commands.SHELL, f"{MPI_FILES}/start.sh", *run.main["command"]]
    hosts = [run.host(index) for index in range(run.plan.replicas)]
    data = {
        "start.sh": files(__package__).joinpath("mpi_start.sh").read_text(),
        "hostfile": "".join(f"{host} slots={run.processes}\n" for host in hosts),
        "hydra-hostfile": "".join(f"{host}:{run.processes}\n" for host in hosts),
    }
    objects = [run.new("ConfigMap", data=data)]
    if len(hosts) > 1:
        objects.append(run.new("Secret", stringData=_ssh_keys(dry=run.dry)))
    kinds = {"ConfigMap": "configMap", "Secret": "secret"}
    sources = [{kinds[each["kind"]]: {"name": run.name}} for each in objects]
    for path, source in (
        (MPI_FILES, {"projected": {"sources": sources}}),
        (MPI_STATE, {"emptyDir": {}}),
    ):
        name = OWN_NAME + path.rpartition("/")[2]
        extend(run.template["spec"], "volumes", [{"name": name, **source}])
        extend(run.main, "volumeMounts", [{"name": name, "mountPath": path}])
    return objects


def _ssh_keys(*, dry: bool) -> dict[str, str]:
    keys = {}
    for name in ("client_key", "host_key"):
        keys[name], keys[f"{name}.pub"] = (_REDACTED, _REDACTED) if dry else _key_pair()
    return keys


def _key_pair() -> tuple[str, str]:
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.OpenSSH,
        serialization.NoEncryption(),
    )
    public = key.public_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    return private.decode(), public.decode() + "\n"
