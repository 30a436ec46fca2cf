"""kube-scheduler's extender calls.

All state is in the database, so any replica can answer, and a restart forgets nothing.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import TypeVar

from django.db.models import F, Q

from controlplane.cluster.kube.client import connect
from controlplane.cluster.labels import HIVED_ENABLE
from controlplane.cluster.models import Pod
from controlplane.foundation.errors import Conflict, Forbidden, Invalid
from controlplane.foundation.schema import Json
from scheduling.foreign import unfinished_pods
from scheduling.hived.configuration.config import Configuration
from scheduling.hived.configuration.current import current_config
from scheduling.hived.gangs import annotations, groups
from scheduling.hived.gangs.annotations import BindInfo, MemberBindInfo, PodPlacement
from scheduling.hived.gangs.pod_updates import warn
from scheduling.hived.inspect_api.bindings import preassigned_level
from scheduling.hived.models import Member
from scheduling.hived.serving.calls import BindCall, FilterCall, PreemptCall
from scheduling.models import Change, Claim, Preemption

NO_NODE = "hivedscheduler"  # the made-up node under which a reason to wait is given
_TIMEOUT_SECONDS = 4.0  # within kube-scheduler's time-out

T = TypeVar("T")


def await_cycle() -> None:
    """Return once the leading scheduler has decided on all that has been posted to it."""
    if last := Change.objects.order_by("-pk").values_list("pk", flat=True).first():
        _poll(lambda: not Change.objects.filter(pk__lte=last).exists(), _TIMEOUT_SECONDS)


def _poll(check: Callable[[], T], seconds: float) -> T:
    deadline, pause = time.monotonic() + seconds, 0.002
    while not (found := check()) and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return found


class Extender:
    """Each verb takes the call's body and returns the reply's, or raises a CellwrightError."""

    def __init__(
        self, decide: Callable[[], None] = await_cycle, patience: float = _TIMEOUT_SECONDS
    ) -> None:
        self._decide = decide
        self._patience = patience  # for the watcher to see a pod that kube-scheduler has

    def filter(self, body: object) -> Json:
        call, config = FilterCall(body), _config()
        pod = self._unbound_pod(call.pod_uid)
        member = groups.find_member(pod.uid)
        if member and member.slot is not None:
            member.repeats += 1
            Member.objects.filter(uid=pod.uid).update(repeats=F("repeats") + 1)
        else:
            self._queue(pod, config, call.node_names)
            member = groups.assign_slot(pod.uid, config)
        if member is None or member.slot is None or not groups.is_placed(member.group.claim):
            return call.refusal(_obstacles(member))
        node = groups.slot_of(member)["node"]
        is_offered = node in call.node_names
        if not is_offered or member.repeats >= config.spec.force_pod_bind_threshold:
            _bind(pod, member, config, forced=True)
        if is_offered:
            return call.choice(node)
        # Naming a node that was not offered is an error to kube-scheduler.
        return call.refusal({NO_NODE: f"Bound directly to {node}, which was not offered."})

    def bind(self, body: object) -> Json:
        call = BindCall(body)
        member = groups.find_member(call.pod_uid)
        if member is None or member.slot is None:
            self._unbound_pod(call.pod_uid)
            raise Conflict("The pod has not been given a node. Call filter first.")
        if (call.namespace, call.name) != (member.group.namespace, member.name):
            raise Conflict(f"That UID belongs to {member.group.namespace}/{member.name}.")
        if (node := groups.slot_of(member)["node"]) != call.node:
            raise Conflict(f"The pod is to be bound to {node}, not to {call.node}.")
        # kube-scheduler may follow a forced bind with its own.
        if not Member.objects.filter(uid=member.uid, forced=True).update(forced=False):
            if not groups.is_placed(member.group.claim):
                raise Conflict(f"The group {member.group} is being preempted.")
            _bind(self._unbound_pod(member.uid), member, _config(), forced=False)
        return {"Error": ""}

    def preempt(self, body: object) -> Json:
        """Names the victims on one node. They are evicted whether or not kube-scheduler does it."""
        call, config = PreemptCall(body), _config()
        pod = self._unbound_pod(call.pod_uid)
        member = groups.find_member(pod.uid)
        if member and member.slot is not None:
            raise Conflict(f"The pod is already being bound to {groups.slot_of(member)['node']}.")
        # Its nodes are only a sample, so they never replace those of a filter call.
        self._queue(pod, config, None if member else call.node_names)
        member = groups.find_member(pod.uid)
        victims = _victims(member.group.claim) if member else {}
        if not victims:
            return {"NodeNameToMetaVictims": None}
        node = min(victims, key=lambda name: (name not in call.node_names, name))
        pods = [{"UID": uid} for uid in sorted(victims[node])]
        return {"NodeNameToMetaVictims": {node: {"Pods": pods, "NumPDBViolations": 0}}}

    def _unbound_pod(self, uid: str) -> Pod:
        """The pod as the watcher stored it. What a caller says of a pod is not trusted."""
        pod = _poll(Pod.objects.filter(uid=uid).first, self._patience)
        if pod is None or pod.workload_uid or not pod.requests.get(HIVED_ENABLE):
            raise Conflict(f"No unfinished pod with a limit of {HIVED_ENABLE} has the UID {uid}.")
        if pod.node_name or Member.objects.filter(uid=uid, bound=True).exists():
            raise Conflict(f"The pod {pod} is already bound.")
        return pod

    def _queue(self, pod: Pod, config: Configuration, suggested: Collection[str] | None) -> None:
        try:
            groups.join(pod, config, suggested)
        except (Invalid, Forbidden, Conflict) as error:
            groups.leave(pod.uid)
            warn(connect(), pod.namespace, pod.name, pod.uid, "InvalidSchedulingSpec", str(error))
            raise
        member = groups.find_member(pod.uid)
        if member and not groups.is_placed(member.group.claim):
            self._decide()


def _config() -> Configuration:
    if config := current_config():
        return config
    raise Conflict("No HiveD configuration has been applied.")


def _obstacles(member: Member | None) -> dict[str, str]:
    """Why a pod gets no node now, by node."""
    claim = member.group.claim if member else None
    if claim and groups.is_reserving(claim):
        nodes = _victims(claim) or {slot["node"] for slot in claim.booking["slots"]}
        return dict.fromkeys(sorted(nodes), "Its GPUs here are held while their users stop.")
    if claim and claim.state == Claim.State.EVICTING:
        return {NO_NODE: "Its group is being preempted, and queues again once it has stopped."}
    if claim and groups.is_placed(claim):
        return {NO_NODE: "Its slot is still held by a pod that is stopping."}
    waiting = claim.waiting if claim else None
    return {NO_NODE: waiting["message"] if waiting else "The scheduler has not decided yet."}


def _victims(claim: Claim) -> dict[str, set[str]]:
    """By node, the uids of the pods that must go from the nodes that are reserved for a claim."""
    if not groups.is_reserving(claim):
        return {}
    nodes = {slot["node"] for slot in claim.booking["slots"]}
    leaving = Claim.objects.filter(state=Claim.State.EVICTING, allocations__node__in=nodes)
    evictions = Preemption.objects.under_way().filter(preemptor=str(claim.holder))
    idle = [uid for uids in evictions.values_list("foreign_pods", flat=True) for uid in uids]
    others = unfinished_pods().filter(
        Q(workload_uid__in=leaving.values("holder")) | Q(uid__in=idle)
    )
    members = groups.assigned_members().filter(group__claim__in=leaving.values("uid"))
    places = [(groups.slot_of(m)["node"], m.uid) for m in members.select_related("group__claim")]
    victims = defaultdict(set)
    for node, uid in [*places, *others.values_list("node_name", "uid")]:
        if node in nodes:
            victims[node].add(uid)
    return victims


def _bind(pod: Pod, member: Member, config: Configuration, *, forced: bool) -> None:
    info = _bind_info(member, config)
    written = annotations.binding_annotations(info, pod.annotations)
    connect().bind(pod.namespace, pod.name, pod.uid, info.node, written)
    Member.objects.filter(uid=pod.uid).update(bound=True, forced=forced)


def _bind_info(member: Member, config: Configuration) -> BindInfo:
    """Lists the whole gang, so that HiveD or a new database can restore it from any one pod."""
    own, by_size = groups.slot_of(member), defaultdict(list)
    for slot in member.group.claim.booking["slots"]:
        leaf = config.physical.leaves.get((slot["node"], slot["gpus"][0]))
        level = preassigned_level(leaf.chain, slot["cell"]) if leaf else None
        cell_type = "" if leaf is None or level is None else leaf.chain.types[level]
        by_size[len(slot["gpus"])].append(
            PodPlacement(
                physical_node=slot["node"],
                physical_leaf_cell_indices=slot["gpus"],
                preassigned_cell_types=[cell_type] * len(slot["gpus"]),
            )
        )
    return BindInfo(
        node=own["node"],
        leaf_cell_isolation=own["devices"],
        cell_chain=member.group.chain,
        affinity_group_bind_info=[MemberBindInfo(pod_placements=p) for p in by_size.values()],
    )
