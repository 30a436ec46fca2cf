"""Small clusters and claims, and a caller that drives the engine as the scheduler process does."""

from collections import Counter

from scheduling.engine import (
    AntiAffinityTerm,
    ClaimKind,
    ClaimSpec,
    ClaimState,
    Config,
    Engine,
    GpuPool,
    NamespaceQuota,
    NamespaceSpec,
    NodeSpec,
    Phase,
    PodSet,
    QueueSpec,
    QuotaLine,
    Requirement,
    from_json,
    to_json,
)

GIB = 2**30
HOSTNAME = "kubernetes.io/hostname"
GPUS = "requests.nvidia.com/gpu"


def node(name, gpus=8, model="h100", *, rack="", block="", cpu=64, memory=512, **more):
    pools = (GpuPool(model, gpus, f"NVIDIA-{model.upper()}-80GB", "nvidia", "nvidia.com/gpu", 80),)
    topology = tuple(place for place in (("block", block), ("rack", rack)) if place[1])
    allocatable = {"cpu": cpu * 1000, "memory": memory * GIB, **more.pop("allocatable", {})}
    return NodeSpec(name, pools if gpus else (), allocatable, topology=topology, **more)


def nodes(count, gpus=8, model="h100", prefix="n", **more):
    return [node(f"{prefix}{number}", gpus, model, **more) for number in range(count)]


def racks(*sizes, **more):
    """Nodes r0n0, r0n1, ... in racks r0, r1, ..."""
    return [
        node(f"r{rack}n{number}", rack=f"r{rack}", **more)
        for rack, size in enumerate(sizes)
        for number in range(size)
    ]


def queue(name, gpus=0, *lines, **more):
    count = (QuotaLine(gpus=gpus),) if gpus else ()
    return QueueSpec(name, (*count, *lines), **more)


def pods(count=1, gpus=1, *, name="main", cpu=0, **more):
    requests = {**({"cpu": int(cpu * 1000)} if cpu else {}), **more.pop("requests", {})}
    return PodSet(name, count, gpus, requests, **more)


def gang(id, *pod_sets, **more):
    return ClaimSpec(id, pod_sets, **more)


def apart_from(app, key=HOSTNAME, **more):
    return (AntiAffinityTerm(key, (Requirement("app", "In", (app,)),), **more),)


def certification(id, *names, **more):
    pod_set = pods(len(names), 8, nodes=names)
    return gang(id, pod_set, kind=ClaimKind.CERTIFICATION, **more)


class Cluster:
    """Keeps what the database would, and nothing else, so that the engine can be rebuilt."""

    def __init__(self, node_specs, *queues, **config):
        self.config = Config(**config)
        self.nodes = {spec.name: spec for spec in node_specs}
        self.queues = list(queues)
        self.foreign = {}
        self.namespaces = {}
        self.specs = {}
        self.states = {}
        self.waits = {}
        self.now = 0.0
        self.engine = self.rebuilt()

    def rebuilt(self):
        engine = Engine(self.config)
        for id, spec in self.specs.items():
            state = to_json(self.states[id])
            engine.restore(from_json(to_json(spec), ClaimSpec), from_json(state, ClaimState))
        for owner, foreign_pods in self.foreign.items():
            engine.set_foreign(owner, foreign_pods)
        for spec in self.nodes.values():
            engine.set_node(from_json(to_json(spec), NodeSpec))
        for spec in self.namespaces.values():
            engine.set_namespace(from_json(to_json(spec), NamespaceSpec))
        engine.set_queues(from_json(to_json(spec), QueueSpec) for spec in self.queues)
        return engine

    def restart(self):
        self.engine = self.rebuilt()
        return self.schedule()

    def schedule(self, after=0, **more):
        self.now += after
        self.last = self.engine.schedule(self.now, **more)
        self.states.update(self.last.states)
        self.waits.update(self.last.waits)
        return self.last

    def add(self, claim):
        self.specs[claim.id] = claim
        self.states.setdefault(claim.id, ClaimState())
        self.engine.submit(claim)

    def submit(self, id, *pod_sets, **more):
        """A second passes first, so that claims queue in the order of the test."""
        self.now += 1
        self.add(gang(id, *(pod_sets or [pods()]), **{"queued_at": self.now, **more}))
        return self.schedule()

    def fill(self, prefix, count, pod_set=None, **more):
        for number in range(count):
            self.submit(f"{prefix}{number}", pod_set or pods(), **more)

    def forget(self, id):
        del self.specs[id], self.states[id]
        self.engine.release(id)

    def finish(self, *ids):
        for id in ids:
            self.forget(id)
        return self.schedule()

    def victims_exit(self):
        for id in self.in_phase(Phase.STOPPING):
            self.engine.requeue(id)
        return self.schedule()

    def set_node(self, spec):
        self.nodes[spec.name] = spec
        self.engine.set_node(spec)
        return self.schedule()

    def set_health(self, name, healthy):
        spec = from_json({**to_json(self.nodes[name]), "healthy": healthy}, NodeSpec)
        return self.set_node(spec)

    def remove_node(self, name):
        del self.nodes[name]
        self.engine.remove_node(name)
        return self.schedule()

    def set_queues(self, *queues):
        self.queues = list(queues)
        self.engine.set_queues(queues)
        return self.schedule()

    def set_foreign(self, owner, *foreign_pods):
        self.foreign[owner] = foreign_pods
        self.engine.set_foreign(owner, foreign_pods)
        return self.schedule()

    def set_namespace(self, spec):
        self.namespaces[spec.name] = spec
        self.engine.set_namespace(spec)
        return self.schedule()

    def set_quota(self, hard, namespace="team", **more):
        quota = NamespaceQuota("compute", hard, **more)
        return self.set_namespace(NamespaceSpec(namespace, quotas=(quota,)))

    def assigned(self, id, resource="cpu"):
        (amount,) = {slot.requests[resource] for slot in self.states[id].slots}
        return amount

    def in_phase(self, phase):
        return [id for id, state in self.states.items() if state.phase is phase]

    def runs(self, id):
        return self.states[id].phase is Phase.PLACED

    def guaranteed(self, id):
        return self.runs(id) and self.states[id].guaranteed

    def borrows(self, id):
        return self.runs(id) and not self.states[id].guaranteed

    def where(self, id):
        return [slot.node for slot in self.states[id].slots]

    def places(self, id, level="rack"):
        return Counter(dict(self.nodes[name].topology)[level] for name in self.where(id))

    def status(self, name):
        return self.engine.queue_statuses()[name]

    def cells(self, name):
        return sorted((cell.gpus for cell in self.status(name).cells), reverse=True)


def victims(decisions):
    return sorted(eviction.victim for eviction in decisions.evictions)
