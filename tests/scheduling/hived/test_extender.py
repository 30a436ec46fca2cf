"""The extender's answers, with the real scheduler behind it."""

import pytest
import yaml

from controlplane.cluster.models import Pod
from scheduling.hived.gangs import annotations
from scheduling.hived.models import Member
from scheduling.hived.serving import protocol
from scheduling.models import Claim, Preemption
from scheduling.queues import patch_queue
from tests.scheduling.hived.support import NODE, PAIR, config, scheduling_spec
from tests.scheduling.world import fresh, nodes_of

USER_ERROR = "Code: 400, Message: hivedscheduler: User Error: "
ONE_EACH = config(A={NODE: 1}, B={NODE: 1})
ONE_NODE = config(["n0"], A={NODE: 1}, B={})


def test_a_gang_is_decided_by_its_first_pod_and_freed_with_its_last(hived):
    hived.configure(config(A={"RACK": 1}))
    group = ("gang", (1, 1), (2, 3), (1, 1))
    first = hived.start("A", 1, group=group)
    assert hived.group("gang")["physicalPlacement"] == {"n0": [0, 1, 2, 3], "n1": [0, 1, 2, 3]}
    rest = [hived.start("A", size, group=group) for size in (3, 3, 1)]
    assert len({(p.node_name, gpu) for p in (first, *rest) for gpu in p.devices}) == 8
    assert "more pods" in hived.filter(hived.pod("A", 3, group=group))["Error"]

    hived.change_node(first.node_name, ready=False)
    hived.end(first)
    replacement = hived.start("A", 1, group=group)
    assert (replacement.node_name, replacement.devices) == (first.node_name, first.devices)
    hived.end(replacement, *rest)
    assert hived.inspect("affinitygroups/") == {"items": []} and not Claim.objects.exists()


def test_a_retry_and_a_new_scheduler_give_the_same_node(hived):
    hived.configure(ONE_EACH)
    pod = hived.pod("A")
    reply = hived.filter(pod)
    assert reply == {"Nodes": None, "NodeNames": ["n0"], "FailedNodes": None, "Error": ""}
    hived.restart()
    hived.run()
    assert hived.filter(pod) == reply


def test_whole_nodes_are_answered_with_whole_nodes(hived):
    hived.configure(ONE_NODE)
    nodes = [{"metadata": {"name": name}} for name in ("cpu", "n0")]
    body = {"pod": {"metadata": {"uid": hived.pod("A").uid}}, "nodes": {"items": nodes}}
    assert hived.call(protocol.FILTER, body)[1]["Nodes"] == {"items": nodes[1:]}


def test_a_guaranteed_pod_waits_for_its_own_quota_and_never_borrows(hived):
    hived.configure(ONE_EACH)
    running, waiting = hived.start("A", 3), hived.pod("A", 2)
    assert hived.why(waiting) == "Needs 2 GPUs on one node; of the 4 GPUs of queue a, 1 is free."
    assert hived.start("A", 4, -1).node_name != running.node_name
    hived.end(running)
    assert hived.place(waiting)[0] == running.node_name


def test_a_gang_stays_in_one_chain(hived):
    document = config(["n0"], A={NODE: 1, "NODE": 1})
    document["physicalCluster"]["physicalCells"] += [
        {"cellType": "NODE", "cellAddress": name} for name in ("m0", "m1")
    ]
    hived.configure(document)
    assert "Needs 8 GPUs" in hived.why(hived.pod("A", 4, group=("own", (2, 4))))
    hived.start("A", 4, -1, group=("spare", (2, 4)))
    assert set(hived.group("spare")["physicalPlacement"]) == {"m0", "m1"}


def test_cells_inside_a_node_are_the_very_gpus_that_were_written(hived):
    document = config(["n0"], A={PAIR: 1}, B="odd")
    pairs = [{"cellChildren": [{"cellAddress": i} for i in pair]} for pair in ((7, 2), (5, 0))]
    pairs[0]["pinnedCellId"] = "odd"
    document["physicalCluster"]["physicalCells"][0]["cellChildren"][0]["cellChildren"] = pairs
    hived.configure(document)
    guest = hived.start("A", 4, -1)
    owner = hived.pod("B", 2, pinnedCellId="odd")
    assert list(hived.filter(owner)["FailedNodes"]) == ["n0"]
    hived.end(guest)
    assert [hived.start("A").devices for _ in range(2)] == [[5], [0]]
    assert hived.place(owner) == ("n0", [2, 7])
    hived.restart()
    hived.run()
    assert set(Claim.objects.values_list("guaranteed", flat=True)) == {True}


def test_an_owner_takes_the_idle_half_of_a_node_rather_than_evict(hived):
    hived.configure(config(["n0"], A={PAIR: 1}, B={}))
    assert hived.start("B", 1, -1).devices == [0]
    assert hived.start("A", 2).devices == [2, 3]


BAD_SPECS = {
    "not YAML": ("virtualCluster: [", "is not valid"),
    "empty": ("", "missing or empty"),
    "no GPUs": (scheduling_spec("A", 0), "leafCellNumber: Must be at least 1"),
    "a wild priority": (scheduling_spec("A", 1, 1001), "priority: Must be at most 1000"),
    "a misspelt key": (scheduling_spec("A", leafCelType="T4"), "Did you mean 'leafCellType'"),
    "not a member": (scheduling_spec("A", 1, group=("g", (2, 2))), "No member"),
    "an unknown cluster": (scheduling_spec("Z"), "no virtual cluster Z"),
    "the implicit default": (scheduling_spec("default"), "no virtual cluster default"),
    "another's pin": (scheduling_spec("A", pinnedCellId="pin-n1"), "no pinned cell pin-n1"),
    "a borrowed pin": (scheduling_spec("B", 1, -1, pinnedCellId="pin-n1"), "opportunistic"),
    "an unknown type": (scheduling_spec("A", leafCellType="V100"), "it has T4"),
    "a type that it lacks": (scheduling_spec("B", leafCellType="T4"), "B has no cells"),
    "larger than a node": (scheduling_spec("A", 5), "more than any one chain"),
    "larger than the cluster": (scheduling_spec("A", 3, -1, group=("g", (3, 3))), "3 × 3"),
}


def test_a_bad_annotation_fails_that_pod_alone(hived):
    hived.configure(config(pins=["n1"], A={NODE: 1}, B="pin-n1"))
    for case, (text, words) in BAD_SPECS.items():
        error = hived.filter(hived.pod(None, text=text))["Error"]
        assert error.startswith(USER_ERROR) and words in error, case
    assert not Claim.objects.exists()
    assert hived.start(None, text="{virtualCluster: A, gpuType: T4, gpuNumber: '2'}").devices == [
        0,
        1,
    ]


def test_bad_calls_are_errors_in_each_verbs_own_form(hived):
    hived.configure(ONE_EACH)
    bound, placed, waiting = hived.start("A"), hived.pod("A"), hived.pod("A", 4)
    hived.place(placed)
    hived.why(waiting)
    for body in (None, [], {"Pod": 3}, {"Pod": {"metadata": {"uid": "unknown"}}}):
        status, reply = hived.call(protocol.FILTER, body)
        assert status == 200 and reply["Error"].startswith(USER_ERROR)
        assert hived.call(protocol.PREEMPT, body)[0] == 400
    assert "already bound" in hived.filter(bound)["Error"]
    assert hived.preempt(placed) == (
        400,
        "hivedscheduler: User Error: The pod is already being bound to n0.",
    )
    assert hived.preempt(waiting) == (200, {"NodeNameToMetaVictims": None})

    def bind(pod, **changes):
        body = {"PodName": pod.name, "PodNamespace": "team", "PodUID": pod.uid, "Node": "n0"}
        return hived.call(protocol.BIND, body | changes)

    assert bind(placed, Node="") == (200, {"Error": f"{USER_ERROR}Node: Required."})
    assert "to n0, not to n1" in bind(placed, Node="n1")[1]["Error"]
    assert "belongs to" in bind(placed, PodName="other")[1]["Error"]
    assert "Call filter first" in bind(waiting)[1]["Error"]
    assert "already bound" in bind(bound)[1]["Error"]


def test_group_names_count_within_a_namespace_and_fellows_must_agree(hived):
    hived.configure(ONE_EACH)
    group = ("train", (2, 2))
    ours = hived.start("A", 2, group=group)
    assert "another virtualCluster" in hived.filter(hived.pod("B", 2, group=group))["Error"]
    assert hived.start("B", 2, group=group, namespace="others").node_name != ours.node_name
    assert hived.group("team/train")["allocatedPods"] == [ours.uid]


def test_a_queue_can_keep_out_namespaces_and_priorities(hived):
    hived.configure(ONE_EACH)
    patch_queue("a", {"spec": {"namespaces": ["team"], "maxPriority": 5}}, actor=None)
    assert "not open to" in hived.filter(hived.pod("A", namespace="others"))["Error"]
    assert "highest priority" in hived.filter(hived.pod("A", 1, 6))["Error"]
    assert hived.start("A", 1, 5)


def test_taints_selectors_and_cpu_are_honoured_when_placing(hived):
    hived.configure(config(["n0", "n1", "n2", "n3"], A={}))
    hived.change_node("n0", taints=[{"key": "no", "effect": "NoSchedule"}])
    hived.change_node("n1", allocatable={"cpu": 500})
    for name in ("n0", "n1", "n3"):
        hived.change_node(name, labels={"disk": "ssd"})
    choosy = {"constraints": {"nodeSelector": {"disk": "ssd"}}}
    assert hived.start("A", 1, -1, row=choosy).node_name == "n3"


def test_suggested_nodes_bind_a_pod_that_asks_for_that_and_a_sample_cancels_nothing(hived):
    hived.configure(ONE_EACH)
    hived.start("B", 4, -1, group=("guests", (2, 4)))
    pod = hived.pod("A", 4, ignoreK8sSuggestedNodes=False)
    assert list(hived.filter(pod, ["elsewhere"])["FailedNodes"]) == ["hivedscheduler"]
    assert list(hived.filter(pod, ["n1"])["FailedNodes"]) == ["n1"]
    hived.preempt(pod, ["n0"])
    assert list(hived.group(pod)["physicalPlacement"]) == ["n1"]


def test_filter_reserves_and_evicts_without_waiting_for_a_preempt_call(hived):
    hived.configure(ONE_NODE)
    guest, owner = hived.start("B", 3, -1), hived.pod("A", 4, 7)
    assert list(hived.filter(owner)["FailedNodes"]) == ["n0"]
    assert (hived.group(guest)["state"], hived.group(owner)["state"]) == (
        "BeingPreempted",
        "Preempting",
    )
    assert hived.group(owner)["preemptingPods"] == [owner.uid]
    assert list(hived.cells("cellState", "T4").values()) == ["Reserving"] * 3 + ["Reserved"]
    assert hived.cells("cellPriority") == {"0/n0": 7}
    victims = {"n0": {"Pods": [{"UID": guest.uid}], "NumPDBViolations": 0}}
    assert hived.preempt(owner, ["n0"]) == (200, {"NodeNameToMetaVictims": victims})
    assert "Needs 4 GPUs" in hived.why(hived.pod("A", 4, 7))
    hived.end(guest)
    assert hived.place(owner) == ("n0", [0, 1, 2, 3])
    assert Preemption.objects.get().finished_at


def test_a_higher_priority_takes_reserved_cells_from_their_holder(hived):
    hived.configure(ONE_NODE)
    guest, low, high = hived.start("B", 4, -1), hived.pod("A", 4, 1), hived.pod("A", 4, 2)
    hived.filter(low)
    assert hived.preempt(high)[1]["NodeNameToMetaVictims"]["n0"]["Pods"] == [{"UID": guest.uid}]
    assert hived.group(guest)["state"] == "BeingPreempted"
    hived.end(guest)
    assert hived.why(low) and hived.place(high)


def test_an_eviction_is_called_off_when_its_waiter_goes_and_the_next_pod_waits_meanwhile(hived):
    hived.configure(ONE_NODE)
    group = ("low", (2, 2))
    first, high = hived.start("A", 2, group=group), hived.pod("A", 4, 9)
    hived.filter(high)
    second = hived.pod("A", 2, group=group)
    assert "being preempted" in hived.why(second)
    hived.end(high)
    status = hived.group("low")
    assert status["state"] == "Allocated" and "virtualPlacement" in status
    assert hived.place(second) == (first.node_name, [2, 3])
    eviction = Preemption.objects.get()
    assert eviction.finished_at and "abandoned" in eviction.evidence


def test_a_victims_replacement_pods_queue_again(hived):
    hived.configure(ONE_NODE)
    group = ("guests", (1, 4))
    guest, owner = hived.start("B", 4, -1, group=group), hived.pod("A")
    hived.filter(owner)
    again = hived.pod("B", 4, -1, group=group)
    hived.why(again)
    hived.end(guest)
    hived.place(owner)
    assert "spare GPUs" in hived.why(again)
    hived.end(owner)
    assert hived.place(again)


def test_a_victim_that_had_no_pod_on_its_gpus_gives_way_at_once(hived):
    hived.configure(ONE_NODE)
    running, late = hived.start("A", 4), hived.pod("B", 4, -1)
    hived.why(late)
    hived.end(running)
    assert hived.group(late)["state"] == "Allocated"
    assert hived.place(hived.pod("A", 4))


def test_lazy_preemption_is_stored_with_its_cause_and_reversed(hived):
    hived.configure(ONE_EACH)
    lazy = hived.start("A", 4, lazyPreemptionEnable=True)
    high = hived.start("A", 4, 5, group=("high", (1, 4)))
    hived.restart()
    hived.run()
    status = hived.group(lazy)
    assert status["lazyPreemptionStatus"]["preemptor"] == "high"
    assert status["state"] == "Allocated" and "virtualPlacement" not in status
    assert hived.cells("cellPriority")[f"0/{lazy.node_name}"] == -1
    hived.end(high)
    assert "lazyPreemptionStatus" not in hived.group(lazy)


def test_a_pod_that_kube_scheduler_finds_no_cpu_for_is_queued_without_a_call(hived, settings):
    def refused(message):
        return {"status": {"conditions": [{"type": "PodScheduled", "message": message}]}}

    settings.EXTENDER_PORT = 9096
    hived.configure(ONE_NODE)
    guest = hived.start("B", 1, -1, cpu=96)
    hived.pod("A", row=refused("1 pod has unbound immediate PersistentVolumeClaims."))
    hived.pod("A", row=refused(f"1 Insufficient {annotations.HIVED}pod-scheduling-enable."))
    owner = hived.pod("A", row=refused("0/1 nodes are available: 1 Insufficient cpu."))
    hived.run()
    assert set(Member.objects.in_bulk()) == {guest.uid, owner.uid}
    assert hived.group(guest)["state"] == "BeingPreempted"


def test_pods_and_workloads_share_a_quota_and_never_a_node(hived):
    hived.configure(config(["n0", "n1", "n2"], A={NODE: 2}), plugin=True)
    pod, workload = hived.start("A", 1), hived.submit("a", 1, borrow=False)
    hived.run()
    assert nodes_of(workload) not in ([], [pod.node_name])
    assert hived.start("A", 3).node_name == pod.node_name
    barred = hived.pod("A", 1)
    assert hived.why(barred).startswith("Needs 1 GPU")
    assert hived.status("a")["usedGpus"] == 5
    hived.finish(workload)
    assert hived.place(barred)[0] != pod.node_name


def test_each_kind_of_owner_clears_a_node_of_the_other_kinds_borrowers(hived):
    hived.configure(ONE_NODE, plugin=True)
    borrower = hived.submit("b", 1)
    hived.run()
    owner = hived.pod("A")
    assert list(hived.filter(owner)["FailedNodes"]) == ["n0"]
    hived.finish(borrower)
    hived.place(owner)
    hived.end(owner)
    guest, workload = hived.start("B", 1, -1), hived.submit("a", 1)
    hived.run()
    assert (hived.group(guest)["state"], nodes_of(workload)) == ("BeingPreempted", [])
    hived.end(guest)
    assert fresh(workload).guaranteed


def test_a_workload_on_a_configured_node_is_given_the_device_plugins_resource(hived):
    hived.configure(ONE_NODE, plugin=True)
    workload = hived.submit("a", 2)
    hived.run()
    [slot] = fresh(workload).slots
    assert (slot["resource"], slot["gpus"]) == ("nvidia.com/gpu", 2)


def test_a_workload_stays_off_gpus_that_no_device_plugin_offers(hived):
    hived.configure(ONE_NODE)
    workload = hived.submit("a", 1)
    hived.run()
    assert fresh(workload).waiting["reason"] in ("Unschedulable", "NoGPUs")


def bound_by_hived(hived, vc, node, gpus, *, gang=None, types="NODE", old=False, **spec):
    """`gang` lists every pod's node and GPUs."""
    placements = [
        {
            "physicalNode": name,
            "physicalGpuIndices" if old else "physicalLeafCellIndices": indices,
            "preassignedCellTypes": [types] * len(indices),
        }
        for name, indices in gang or [(node, gpus)]
    ]
    info = {"node": node, "gpuIsolation" if old else "leafCellIsolation": gpus, "cellChain": "RACK"}
    info["affinityGroupBindInfo"] = [{"podPlacements": placements}]
    written = {
        annotations.BIND_INFO: yaml.safe_dump(info),
        annotations.OLD_ISOLATION if old else annotations.ISOLATION: ",".join(map(str, gpus)),
    }
    return hived.pod(vc, len(gpus), row={"node_name": node, "annotations": written}, **spec)


@pytest.mark.parametrize("old", [False, True], ids=["new keys", "old keys"])
def test_any_one_bound_pod_restores_its_gang_in_its_own_slot(hived, old):
    gang, group = [("n0", [1, 3]), ("n1", [0, 1])], ("gang", (2, 2))
    second = bound_by_hived(hived, "A", "n1", [0, 1], gang=gang, group=group, old=old)
    hived.configure(config(A={NODE: 2}))
    status = hived.group("gang")
    assert (status["physicalPlacement"], status["allocatedPods"]) == (dict(gang), [second.uid])
    assert len(status["virtualPlacement"]) == 2
    assert hived.place(hived.pod("A", 2, group=group)) == gang[0]
    assert {str(hived.place(hived.pod("A", 2))) for _ in range(2)} == {
        "('n0', [0, 2])",
        "('n1', [2, 3])",
    }


def test_pods_that_hived_binds_meanwhile_are_taken_in_and_higher_priorities_keep_the_quota(hived):
    hived.configure(config(["n0", "n1", "n2"], A={NODE: 1}))
    low = bound_by_hived(hived, "A", "n0", [0, 1, 2, 3], priority=1)
    high = bound_by_hived(hived, "A", "n1", [0, 1, 2, 3], priority=2)
    orphan = bound_by_hived(hived, "Gone", "n2", [0])
    hived.run()
    lazy = ["lazyPreemptionStatus" in hived.group(pod) for pod in (low, high, orphan)]
    assert lazy == [True, False, True] and not Preemption.objects.exists()
    assert hived.place(hived.pod("A", 3, -1)) == ("n2", [1, 2, 3])
    hived.configure(config(["n0", "n1", "n2"], A={NODE: 1}, Gone={NODE: 1}))
    assert hived.group(orphan)["virtualPlacement"] == {"Gone/0": ["Gone/0/0/0"]}


def test_a_pod_that_hived_bound_despite_an_unknown_key_is_taken_in_and_gives_way(hived):
    guest = bound_by_hived(hived, "B", "n0", [0], types="", priority=-1, jobName="old")
    hived.configure(ONE_NODE)
    assert list(hived.filter(hived.pod("A", 4))["FailedNodes"]) == ["n0"]
    assert hived.group(guest)["state"] == "BeingPreempted"


def test_a_gang_with_a_node_that_left_the_configuration_is_listed_and_completed(hived):
    hived.configure(config(A={NODE: 2}))
    group = ("gang", (2, 4))
    first = hived.start("A", 4, group=group)
    hived.configure(config([first.node_name], A={NODE: 1}))
    assert len(hived.inspect("affinitygroups")["items"]) == 1
    assert hived.start("A", 4, group=group).node_name != first.node_name


def test_a_bound_pod_without_bind_info_is_foreign_use(hived):
    hived.configure(config(A={}))
    known = {"node_name": "n0", "annotations": {annotations.ISOLATION: "0,3"}}
    hived.pod("A", 2, row=known)
    unknown = hived.pod("A", 1, row={"node_name": "n1"})
    assert hived.place(hived.pod("A", 2, -1)) == ("n0", [1, 2])
    waiting = hived.pod("A", 1, -1)
    assert hived.why(waiting)
    hived.end(unknown)
    assert hived.place(waiting)[0] == "n1"
    assert Pod.objects.count() - Member.objects.count() == 1


@pytest.mark.parametrize("priority", [0, -1])
def test_a_gang_takes_one_written_rack_rather_than_parts_of_two(hived, priority):
    hived.configure(config(["n0", "n1"], ["n2", "n3"], A={"RACK": 2}))
    hived.start("A", 1, priority)
    hived.start("A", 4, priority, group=("gang", (2, 4)))
    assert set(hived.group("gang")["physicalPlacement"]) == {"n2", "n3"}
