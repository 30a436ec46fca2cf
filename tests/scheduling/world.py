"""A cluster as rows, with the real services and scheduler, and the test as watcher and holder."""

import uuid
from datetime import timedelta

from django.utils import timezone

from controlplane.cluster.installation import the_installation, update_settings
from controlplane.cluster.models import Installation, Node, Pod
from controlplane.cluster.signals import nodes_changed, pods_changed
from controlplane.foundation.quantities import GIB
from scheduling.claims import release_claims, requeue_claim, submit_claim
from scheduling.engine import ClaimSpec, PodSet
from scheduling.models import Claim, Queue
from scheduling.queues import apply_queue
from scheduling.scheduler.core import Scheduler

GPU = "nvidia.com/gpu"


def queue_document(name, gpus=None, **spec):
    if gpus is not None:
        spec["quota"] = [{"gpus": gpus}]
    return {
        "apiVersion": "cellwright/v1",
        "kind": "Queue",
        "metadata": {"name": name},
        "spec": spec,
    }


def demand(gpus=1, pods=1, **fields):
    return ClaimSpec("", (PodSet("worker", pods, gpus, {"cpu": 1000 * gpus}),), **fields)


def node_row(name, rack="rack-0", gpus=8, model="h100"):
    pool = {"resource": GPU, "count": gpus, "vendor": "nvidia", "model": model, "memoryMiB": 81920}
    return Node(
        name=name,
        uid=name,
        ready=True,
        allocatable={"cpu": 96_000, "memory": 1024 * GIB, "pods": 110, GPU: gpus},
        topology=[{"level": "rack", "label": "example.com/rack", "value": rack}],
        labels={"example.com/rack": rack},
        gpus=gpus,
        gpu_vendor="nvidia",
        gpu_model=model,
        gpu_pools=[{**pool, "product": ""}],
    )


class World:
    def __init__(self):
        self.scheduler = Scheduler()
        self._ahead = timedelta()

    @property
    def now(self):
        return timezone.now() + self._ahead

    def later(self, **how_long):
        self._ahead += timedelta(**how_long)

    def run(self):
        """Run cycles until the scheduler has nothing more to do or to write."""
        for _ in range(20):
            self.later(seconds=3)
            if not self.scheduler.step(self.now):
                return
        raise AssertionError("The scheduler never came to rest.")

    def restart(self):
        self.scheduler.lease.release()
        self.scheduler = Scheduler()

    def add_nodes(self, count, *, per_rack=2, listed=True, **fields):
        first = Node.objects.count()
        nodes = [
            node_row(f"n{index}", f"rack-{index // per_rack}", **fields)
            for index in range(first, first + count)
        ]
        Node.objects.bulk_create(nodes)
        nodes_changed.send(sender=Node, names={node.name for node in nodes})
        if listed:
            self.finish_listing()
        return nodes

    def finish_listing(self):
        Installation.objects.filter(pk=the_installation().pk).update(listed_at=self.now)

    def change_node(self, name, **fields):
        Node.objects.filter(name=name).update(**fields)
        nodes_changed.send(sender=Node, names={name})

    def remove_node(self, name):
        Node.objects.filter(name=name).delete()
        nodes_changed.send(sender=Node, names={name})

    def settings(self, **patch):
        update_settings(patch, actor=None)

    def queue(self, name, gpus=None, **spec):
        apply_queue(queue_document(name, gpus, **spec), actor=None)
        return Queue.objects.get(name=name)

    def status(self, queue):
        return Queue.objects.get(name=queue).status

    def submit(self, queue="default", gpus=1, pods=1, *, holder=None, **fields):
        holder = holder or uuid.uuid4()
        self.later(milliseconds=1)
        return submit_claim(
            holder=holder,
            title=f"team/job-{Claim.objects.count()}",
            queue=Queue.objects.get(name=queue),
            demand=demand(gpus, pods, **fields),
            queued_at=self.now,
        )

    def finish(self, *claims):
        release_claims([claim.uid for claim in claims])

    def stop_victims(self):
        """Do as their holders would once the pods are gone."""
        victims = list(Claim.objects.filter(state=Claim.State.EVICTING))
        for claim in victims:
            if claim.eviction.requeue:
                requeue_claim(claim)
            else:
                self.finish(claim)
        return victims

    def add_pod(self, node, gpus, **fields):
        uid = str(uuid.uuid4())
        pod = Pod.objects.create(
            uid=uid,
            name=f"pod-{uid[:8]}",
            node_name=node,
            gpus=gpus,
            requests={GPU: gpus, "cpu": 100},
            phase="Running" if node else "Pending",
            created_at=self.now,
            **{"namespace": "others", **fields},
        )
        pods_changed.send(sender=Pod, changed=[pod], removed=[])
        return pod

    def remove_pod(self, pod):
        Pod.objects.filter(pk=pod.pk).delete()
        pods_changed.send(sender=Pod, changed=[], removed=[pod])


def fresh(row):
    row.refresh_from_db()
    return row


def nodes_of(claim):
    return sorted({slot["node"] for slot in fresh(claim).slots})
