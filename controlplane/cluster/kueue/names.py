"""Kueue's own names, and those that Cellwright gives to what it keeps there. Pure."""

GROUP = "kueue.x-k8s.io"
QUEUE_NAME = f"{GROUP}/queue-name"
PRIORITY_CLASS = f"{GROUP}/priority-class"
JOB_UID = f"{GROUP}/job-uid"  # on a Workload: the uid of its Job or pod

TOPOLOGY = "Topology"
FLAVOR = "ResourceFlavor"
CLUSTER_QUEUE = "ClusterQueue"
LOCAL_QUEUE = "LocalQueue"
WORKLOAD_PRIORITY = "WorkloadPriorityClass"
WORKLOAD = "Workload"
# Each names only kinds that come before it.
CONFIG_KINDS = (TOPOLOGY, FLAVOR, WORKLOAD_PRIORITY, CLUSTER_QUEUE, LOCAL_QUEUE)

HOSTNAME = "kubernetes.io/hostname"


def name_in_kueue(name: str) -> str:
    """Of a LocalQueue or a priority class: Kueue gives one named `default` to everybody's Jobs."""
    return "cellwright-default" if name == "default" else name


def class_for_priority(priority: int) -> str:
    """Kueue takes a priority only by the name of a class."""
    return "cellwright-spare" if priority < 0 else f"cellwright-{priority}"
