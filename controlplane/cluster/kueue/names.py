"""Kueue's labels and kinds, and the names of the objects that we create in it. Pure."""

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
# In dependency order: each refers only to earlier kinds.
CONFIG_KINDS = (TOPOLOGY, FLAVOR, WORKLOAD_PRIORITY, CLUSTER_QUEUE, LOCAL_QUEUE)

HOSTNAME = "kubernetes.io/hostname"


def name_in_kueue(name: str) -> str:
    """Rename a queue or priority class called `default`, which Kueue would apply to all Jobs."""
    return "cellwright-default" if name == "default" else name


def class_for_priority(priority: int) -> str:
    """The WorkloadPriorityClass for a priority. Kueue does not accept a bare number."""
    return "cellwright-spare" if priority < 0 else f"cellwright-{priority}"
