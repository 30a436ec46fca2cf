"""The scheduler counts each pod of a namespace once, whichever watch tells of it first."""

from dataclasses import replace

import pytest

from cluster import labels
from cluster.models import AdmissionObject, Namespace
from cluster.signals import namespaces_changed
from scheduling.claims import update_claim
from scheduling.engine import HostPort, PodSet
from tests.scheduling.world import GPU, fresh

TEAM = {"namespace": "team"}


def set_quota(hard, used=0):
    entry = f"requests.{GPU}"
    columns = {"spec": {"hard": {entry: str(hard)}}, "status": {"used": {entry: str(used)}}}
    AdmissionObject.objects.update_or_create(
        uid="quota", kind="ResourceQuota", name="compute", defaults=columns, **TEAM
    )
    namespaces_changed.send(sender=Namespace, names={"team"})


def add_pod_of(world, claim):
    (slot,) = fresh(claim).slots
    marks = {labels.POD_SET: slot["podSet"]}
    return world.add_pod(slot["node"], 8, workload_uid=claim.holder, labels=marks, **TEAM)


def states(world, *claims):
    world.run()
    return [(fresh(claim).waiting or {}).get("reason", claim.state) for claim in claims]


@pytest.mark.parametrize("restart", [False, True])
def test_a_claim_counts_once_before_and_after_its_pods_exist(world, restart):
    world.add_nodes(4)
    set_quota(16)
    first = world.submit(gpus=8, **TEAM)
    world.run()
    add_pod_of(world, first)
    set_quota(16, used=8)
    if restart:
        world.restart()
    second, third = (world.submit(gpus=8, **TEAM) for _ in range(2))
    assert states(world, second, third) == ["Placed", "NamespaceQuota"]
    assert third.waiting["blockedBy"] and "with 16 in use" in third.waiting["message"]


def test_it_waits_until_both_the_pod_and_the_quotas_count_of_it_are_gone(world):
    world.add_nodes(2)
    world.run()
    set_quota(8)
    unmanaged = world.add_pod("", 8, **TEAM)
    claim = world.submit(gpus=8, **TEAM)
    assert states(world, claim) == ["NamespaceQuota"]
    set_quota(8, used=8)
    world.remove_pod(unmanaged)
    assert states(world, claim) == ["NamespaceQuota"]
    set_quota(8)
    assert states(world, claim) == ["Placed"]


def test_a_pod_that_outlives_its_claim_still_counts(world):
    world.add_nodes(2)
    set_quota(8)
    first, second = (world.submit(gpus=8, **TEAM) for _ in range(2))
    world.run()
    stray = add_pod_of(world, first)
    world.run()
    world.finish(first)
    assert states(world, second) == ["NamespaceQuota"]
    world.remove_pod(stray)
    assert states(world, second) == ["Placed"]


def test_a_slot_has_its_grant_and_keeps_off_an_unmanaged_pods_port(world):
    world.add_nodes(2)
    world.add_pod("n0", 0, footprint={"hostPorts": [{"port": 22}]})
    claim = world.submit()
    pods = PodSet("worker", 1, 8, {"cpu": 200_000}, least={"cpu": 1000})
    update_claim(claim, pod_sets=(replace(pods, host_ports=(HostPort(22),)),))
    world.run()
    (slot,) = fresh(claim).slots
    assert (slot["node"], slot["requests"]) == ("n1", {"cpu": 96_000})
