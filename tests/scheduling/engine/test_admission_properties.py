"""Random histories with conflicting pods, defaulted requests and ResourceQuotas."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

import pytest

from scheduling.engine import ForeignPod, HostPort, NamespaceQuota, NamespaceSpec, Phase
from tests.scheduling.engine.support import GPUS, HOSTNAME, apart_from
from tests.scheduling.engine.test_properties import (
    SEEDS,
    STEPS,
    WITH_PODS,
    History,
    check_invariant,
    check_nothing_booked_twice,
    check_quotas_are_kept,
    check_rebuild_agrees,
)

HARD = {GPUS: 28, "requests.cpu": 90_000, "limits.cpu": 150_000}


class ConstrainedHistory(History):
    def __init__(self, seed):
        super().__init__(2 * seed + 1)  # the histories that are not plain
        self.never_starves = seed % 2 == 0
        if self.never_starves:
            self.config = replace(self.config, starvation_seconds=1e9)
            self.reboot()
        self.set_namespace(NamespaceSpec("limited", quotas=(NamespaceQuota("compute", HARD),)))
        self.set_foreign("sshd", ForeignPod(min(self.nodes), host_ports=(HostPort(22),)))

    def new_claim(self):
        pick, claim = self.random.choice, super().new_claim()
        first, *rest = claim.pod_sets
        avoiding = apart_from(pick("xy"), pick([HOSTNAME, HOSTNAME, "disk"]))
        constraints = pick(
            [{}, {}, {}, {"anti_affinity": avoiding}, {"host_ports": (HostPort(22),)}]
        )
        if pick([True, False]):
            constraints |= {
                "requests": {"cpu": 30_000},
                "least": {"cpu": 500},
                "limits": {"cpu": 70_000},
            }
        volumes = pick([{}] * 6 + [{"read_write_once": ("a",)}, {"read_write_once_pod": ("b",)}])
        first = replace(first, labels={"app": pick("xyz")}, **constraints)
        return replace(
            claim, pod_sets=(first, *rest), namespace=pick(["limited", "free"]), **volumes
        )

    def pods(self, phases):
        for id, state in self.states.items():
            sets = {each.name: each for each in self.specs[id].pod_sets}
            for slot in state.slots if state.phase in phases else ():
                if slot.node in self.nodes:
                    yield self.specs[id], sets[slot.pod_set], slot


class AdoptedHistory(ConstrainedHistory):
    """Some claims' pods exist already, and some of those join a gang that runs."""

    def new_claim(self):
        claim = super().new_claim()
        if self.random.random() < 0.7:
            return claim
        for id in self.some(Phase.PLACED)[: self.random.randrange(2)]:
            gang = self.specs[id]
            claim = replace(claim, name=gang.name or id, namespace=gang.namespace, joins=True)
        return replace(claim, pods_exist=True)


def check_kept_apart(history, phases):
    def domain(slot, key):
        return slot.node if key == HOSTNAME else history.nodes[slot.node].labels.get(key)

    def avoids(pods, slot, other, its_slot):
        return any(
            other.labels.get("app") in term.selector[0].values
            and domain(slot, term.topology_key) == (domain(its_slot, term.topology_key) or "none")
            for term in pods.anti_affinity
        )

    for (claim, *one), (other_claim, *other) in combinations(history.pods(phases), 2):
        beside = one[1].node == other[1].node
        assert not (beside and one[0].host_ports and other[0].host_ports)
        if claim.namespace == other_claim.namespace:
            assert not avoids(*one, *other) and not avoids(*other, *one)
            assert beside or not (claim.read_write_once and other_claim.read_write_once)
            assert not (claim.read_write_once_pod and other_claim.read_write_once_pod)
    for _, pods, slot in history.pods(phases):
        assert not (pods.host_ports and slot.node == history.foreign["sshd"][0].node)


def check_within_the_quota(history, phases):
    used = Counter()
    for claim, pods, slot in history.pods(phases):
        cpu = pods.requests_at(slot.requests or pods.least).get("cpu", 0)
        assert pods.needs.get("cpu", 0) <= cpu <= pods.requests.get("cpu", 0)
        if claim.namespace == "limited":
            limit = cpu * 7 / 3 if pods.limits else 0
            used.update({GPUS: pods.gpus, "requests.cpu": cpu, "limits.cpu": limit})
    assert all(used[entry] <= hard for entry, hard in HARD.items()), used


def check_no_start_was_missed(history):
    """A rebuilt engine, which skips no claim, finds none to start on free GPUs."""
    if history.never_starves and not history.engine._cluster.provisional:
        assert not history.rebuilt().schedule(history.now).placed


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_nothing_is_placed_that_kubernetes_would_refuse(seed):
    history = ConstrainedHistory(seed)
    for _ in range(STEPS):
        history.step()
        for phases in (WITH_PODS, (Phase.PLACED, Phase.RESERVING)):
            check_nothing_booked_twice(history, phases)
            check_kept_apart(history, phases)
            check_within_the_quota(history, phases)
        check_invariant(history.engine._cluster)
        check_quotas_are_kept(history)
        check_rebuild_agrees(history)
        check_no_start_was_missed(history)


def check_charges_agree(history):
    def accounts(cluster):
        charges = cluster.resource_quotas.by_namespace["limited"].charges
        pending = cluster.pending_by_namespace
        waiting = {(name, q.name): n for name, by in pending.items() for q, n in by.items()}
        return {claim.id: each for claim, each in charges.items()}, waiting

    assert accounts(history.engine._cluster) == accounts(history.rebuilt()._current())


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_adopted_pods_are_charged_as_a_new_engine_would_charge_them(seed):
    history = AdoptedHistory(seed)
    for _ in range(STEPS):
        history.step()
        check_nothing_booked_twice(history, WITH_PODS)
        check_charges_agree(history)
        check_rebuild_agrees(history)
