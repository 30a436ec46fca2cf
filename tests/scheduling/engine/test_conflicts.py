"""Anti-affinity, host ports and volume claims that only one node or one pod can use."""

from dataclasses import replace

import pytest

from scheduling.engine import ForeignPod, HostPort, NamespaceSpec, Phase, Requirement, why_never
from tests.scheduling.engine.support import (
    Cluster,
    apart_from,
    gang,
    node,
    nodes,
    pods,
    queue,
    victims,
)

RACK, ZONE = "example.com/rack", "topology.kubernetes.io/zone"
WEB = {"app": "web"}
SSH = (HostPort(2222),)
APART = {
    "anti-affinity": {"labels": WEB, "anti_affinity": apart_from("web")},
    "host port": {"host_ports": SSH},
}
apart = pytest.mark.parametrize("constraints", APART.values(), ids=APART)


def in_racks(*racks):
    return [node(f"n{n}", rack=rack, labels={RACK: rack}) for n, rack in enumerate(racks)]


@apart
@pytest.mark.parametrize(
    "options", [{"borrow": False}, {"priority": -1}], ids=["owned", "borrowed"]
)
def test_a_gang_that_would_fit_one_node_takes_two(constraints, options):
    cluster = Cluster(nodes(3))
    cluster.submit("job", pods(2, 2, **constraints), **options)
    assert len(set(cluster.where("job"))) == 2


@apart
def test_a_second_claim_waits_with_the_cause_until_the_first_ends(constraints):
    cluster = Cluster(nodes(1))
    cluster.fill("job", 2, pods(1, 2, **constraints))
    cluster.restart()
    wait = cluster.waits["job1"]
    assert (wait.reason, wait.blocked_by) == ("NodesBusy", ("job0",))
    assert ("port 2222" if "host_ports" in constraints else "anti-affinity") in wait.message
    assert cluster.finish("job0").placed == ["job1"]


@apart
def test_a_gang_says_that_too_few_nodes_have_room(constraints):
    cluster = Cluster(nodes(2))
    cluster.submit("whole", pods(1, 8))
    cluster.submit("job", pods(2, 2, **constraints))
    assert "its 2 pods must run apart; there is room for 1." in cluster.waits["job"].message


@apart
def test_more_pods_than_nodes_never_fit_even_if_they_differ(constraints):
    claim = gang("job", pods(2, 1, **constraints), pods(1, 0, name="head", **constraints))
    assert "3 of its pods each need their own node; the cluster has 2" in why_never(claim, nodes(2))
    assert why_never(claim, nodes(3)) is None


PORTS = {
    "another number": (HostPort(2223), True),
    "another protocol": (HostPort(2222, "UDP", "10.0.0.1"), True),
    "another address": (HostPort(2222, address="10.0.0.2"), True),
    "the same address": (HostPort(2222, address="10.0.0.1"), False),
    "every address": (HostPort(2222), False),
}


@pytest.mark.parametrize(("port", "runs"), PORTS.values(), ids=PORTS)
def test_an_unmanaged_pod_holds_its_port(port, runs):
    cluster = Cluster(nodes(1))
    cluster.set_foreign("sshd", ForeignPod("n0", host_ports=(HostPort(2222, address="10.0.0.1"),)))
    cluster.submit("job", pods(host_ports=(port,)))
    assert cluster.runs("job") == runs


@pytest.mark.parametrize("whose", ["ours", "theirs"])
@pytest.mark.parametrize(("key", "left"), [("kubernetes.io/hostname", "n1"), (RACK, "n2")])
def test_anti_affinity_holds_in_both_directions(whose, key, left):
    cluster = Cluster(in_racks("a", "a", "b"))
    avoiding, avoided = {"anti_affinity": apart_from("web", key)}, {"labels": WEB}
    ours, theirs = (avoiding, avoided) if whose == "ours" else (avoided, avoiding)
    cluster.set_foreign("other", ForeignPod("n0", **theirs))
    if key != RACK:
        cluster.set_health("n2", False)
    cluster.submit("job", pods(1, 8, **ours))
    cluster.submit("next", pods(1, 8, **ours))
    assert cluster.where("job") == [left]
    assert f"anti-affinity by {key}, it cannot run beside other" in cluster.waits["next"].message


def test_a_claim_with_a_conflict_does_not_block_one_that_differs_only_in_labels():
    cluster = Cluster(nodes(1))
    cluster.set_foreign("other", ForeignPod("n0", anti_affinity=apart_from("web")))
    for id in ("web", "db"):
        cluster.add(gang(id, pods(labels={"app": id}), queued_at=len(cluster.specs)))
    assert cluster.schedule().placed == ["db"]


PROD = (Requirement("tier", "In", ("prod",)),)
REACH = {
    "its own namespace": ({}, True),
    "by name": ({"namespaces": ("shop",)}, False),
    "by label": ({"namespace_selector": PROD}, False),
    "by another label": ({"namespace_selector": (Requirement("tier", "DoesNotExist"),)}, True),
    "all": ({"namespace_selector": ()}, False),
}


@pytest.mark.parametrize(("reach", "runs"), REACH.values(), ids=REACH)
def test_a_term_selects_in_the_namespaces_that_it_names(reach, runs):
    cluster = Cluster(nodes(1))
    cluster.set_namespace(NamespaceSpec("shop", {"tier": "prod"}))
    cluster.set_foreign("other", ForeignPod("n0", namespace="shop", labels=WEB))
    cluster.submit("job", pods(anti_affinity=apart_from("web", **reach)), namespace="team")
    assert cluster.runs("job") == runs


def test_a_gang_spreads_over_racks_and_over_zones_if_it_must():
    cluster = Cluster(in_racks("a", "a", "b", "b"))
    cluster.submit("job", pods(2, 1, labels=WEB, anti_affinity=apart_from("web", RACK)))
    assert cluster.places("job") == {"a": 1, "b": 1}
    cluster = Cluster([node(zone, zone=zone, labels={ZONE: zone}) for zone in ("east", "west")])
    cluster.submit("job", pods(2, 1, labels=WEB, anti_affinity=apart_from("web", ZONE)))
    assert sorted(cluster.where("job")) == ["east", "west"]


def test_a_node_without_the_key_keeps_nothing_apart():
    cluster = Cluster(nodes(1))
    cluster.submit("job", pods(2, 1, labels=WEB, anti_affinity=apart_from("web", RACK)))
    assert cluster.runs("job")


BORROWED = {
    **{name: (constraints, {}) for name, constraints in APART.items()},
    "rack": ({"labels": WEB, "anti_affinity": apart_from("web", RACK)}, {}),
    "volume": ({}, {"read_write_once_pod": ("data",)}),
}


@pytest.mark.parametrize(("constraints", "volumes"), BORROWED.values(), ids=BORROWED)
def test_a_conflicting_borrower_is_evicted_and_waited_for(constraints, volumes):
    cluster = Cluster(in_racks("a"), queue("owner", 8))
    cluster.submit("borrower", pods(**constraints), **volumes)
    cluster.submit("bystander")
    assert victims(cluster.submit("job", pods(**constraints), queue="owner", **volumes)) == [
        "borrower"
    ]
    cluster.restart()
    assert cluster.states["job"].phase is Phase.RESERVING
    assert cluster.waits["job"].blocked_by == ("borrower",)
    assert cluster.victims_exit().placed == ["job"]


def test_a_reservation_is_dropped_when_an_unmanaged_pod_takes_its_port():
    cluster = Cluster(nodes(1), queue("owner", 8))
    cluster.submit("borrower", pods(1, 8))
    cluster.submit("job", pods(host_ports=SSH), queue="owner")
    cluster.set_foreign("sshd", ForeignPod("n0", host_ports=SSH))
    assert cluster.states["job"].phase is Phase.WAITING


DATA = {"namespace": "team", "read_write_once": ("data",)}


def test_a_gang_with_a_read_write_once_claim_takes_one_node_or_never_fits():
    cluster = Cluster([*nodes(2), node("cpu", 0)])
    cluster.submit("some", pods(1, 4))
    cluster.submit("job", pods(2, 4), pods(1, 0, name="head", cpu=1, anywhere=True), **DATA)
    assert len(set(cluster.where("job"))) == 1
    cluster.submit("wide", pods(2, 8), **DATA)
    wait = cluster.waits["wide"]
    assert wait.reason == "Unschedulable"
    assert "one node, because of the ReadWriteOnce volume claim data" in wait.message


def test_a_pod_goes_to_its_volumes_node_and_waits_while_that_is_full():
    cluster = Cluster(nodes(3))
    cluster.set_foreign("notebook", ForeignPod("n1", namespace="team", volume_claims=("data",)))
    cluster.submit("first", pods(1, 8), **DATA)
    cluster.submit("second", pods(1, 8), **DATA)
    cluster.submit("namesake", pods(1, 8), **DATA | {"namespace": "other"})
    assert cluster.where("first") == ["n1"] and cluster.runs("namesake")
    assert (
        "claim data, which is in use by first and notebook on n1" in cluster.waits["second"].message
    )
    assert cluster.finish("first").placed == ["second"]


def test_a_read_write_once_pod_claim_serves_one_pod():
    cluster, only = Cluster(nodes(2)), {"read_write_once_pod": ("data",)}
    cluster.fill("job", 2, **only)
    cluster.submit("pair", pods(2), **only)
    assert "ReadWriteOncePod volume claim data, which job0 is" in cluster.waits["job1"].message
    assert cluster.waits["pair"].reason == "Unschedulable"
    assert cluster.finish("job0").placed == ["job1"]


def test_a_claim_that_only_the_launcher_mounts_leaves_the_workers_free():
    cluster = Cluster(nodes(3))
    cluster.set_foreign("notebook", ForeignPod("n2", namespace="team", volume_claims=("data",)))
    cluster.submit("job", pods(2, 8, volume_claims=()), pods(1, 0, name="launcher"), **DATA)
    assert cluster.where("job") == ["n0", "n1", "n2"]


ONE_DOMAIN = {
    "rack": (RACK, in_racks("a", "a", "b", "b", "c", "c")),
    "zone": (ZONE, [node(f"n{n}", zone=z, labels={ZONE: z}) for n, z in enumerate("aabb")]),
}


@pytest.mark.parametrize(("key", "hardware"), ONE_DOMAIN.values(), ids=ONE_DOMAIN)
def test_a_gang_that_its_queues_cells_cannot_keep_apart_blocks_nobody(key, hardware):
    cluster = Cluster(hardware, queue("q", 16), level_labels={RACK: "rack"})
    spread = pods(2, 8, labels=WEB, anti_affinity=apart_from("web", key))
    cluster.submit("gang", spread, queue="q", borrow=False)
    cluster.schedule(after=10**5)
    wait = cluster.waits["gang"]
    assert wait.reason == "NoQuota" and f"anti-affinity by {key}" in wait.message
    assert cluster.submit("later", queue="q", borrow=False).placed == ["later"]


def test_a_backfill_reservation_is_as_far_apart_as_the_gangs_pods():
    hardware = in_racks("a", "a", "b", "b")
    cluster = Cluster(hardware, queue("q", 32), level_labels={RACK: "rack"}, starvation_seconds=9)
    own = {"queue": "q", "borrow": False}
    cluster.submit("running", pods(2, 5), **own)
    cluster.submit("gang", pods(2, 8, labels=WEB, anti_affinity=apart_from("web", RACK)), **own)
    cluster.schedule(after=9)
    cluster.fill("later", 3, pods(1, 3), **own)
    assert cluster.finish("running").placed == ["gang"]


def test_no_backfill_reservation_while_an_unmanaged_pod_has_the_volume():
    cluster = Cluster(nodes(2), queue("q", 16), starvation_seconds=9)
    own = {"queue": "q", "borrow": False, "namespace": "team"}
    cluster.submit("running", **own)
    cluster.submit("large", pods(1, 8), pods(1, 8, name="other", volume_claims=()), **own)
    cluster.add(replace(cluster.specs["large"], read_write_once_pod=("data",)))
    cluster.schedule(after=9)
    assert not cluster.submit("later", **own).placed
    user = ForeignPod("n0", namespace="team", volume_claims=("data",))
    assert cluster.set_foreign("database", user).placed == ["later"]


REACHES = {
    "its own namespace": ({}, {"home"}),
    "those that it lists": ({"namespaces": ("team",)}, {"team"}),
    "any, by a selector": ({"namespace_selector": ()}, {"home", "team"}),
}


@pytest.mark.parametrize(("options", "reached"), REACHES.values(), ids=REACHES)
def test_a_pod_is_checked_only_against_anti_affinity_that_reaches_its_namespace(options, reached):
    cluster = Cluster(in_racks("a", "a"))
    avoiding = ForeignPod("n0", namespace="home", anti_affinity=apart_from("web", RACK, **options))
    cluster.set_foreign("avoiding", avoiding)
    for name in ("home", "team"):
        cluster.submit(name, pods(labels=WEB), namespace=name)
    state = cluster.engine._cluster

    def checked():
        return {id for id, c in state.claims.items() if list(state.conflicts.candidates(c.pods[0]))}

    assert checked() == set(cluster.in_phase(Phase.WAITING)) == reached
    assert set(cluster.set_foreign("avoiding").placed) == reached and not checked()
