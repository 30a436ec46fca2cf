from scheduling.engine import AntiAffinityTerm, HostPort, Requirement
from scheduling.pod_templates import template_fields
from tests.support.admission import HOSTNAME, anti_affinity
from tests.support.kube import pod_spec


def fields(labels=(), **spec):
    return template_fields({"metadata": {"labels": dict(labels)}, "spec": pod_spec(**spec)})


def test_container_ports_count_only_on_the_hosts_network():
    dns = {"containerPort": 53, "hostPort": 53, "protocol": "UDP", "hostIP": "0.0.0.0"}
    container = {"ports": [{"containerPort": 2222}, dns]}
    assert fields(container=container)["host_ports"] == (HostPort(53, "UDP"),)
    on_host = fields(container=container, hostNetwork=True)
    assert on_host["host_ports"] == (HostPort(2222), HostPort(53, "UDP"))


def test_label_keys_join_the_selector_with_the_pods_own_values():
    affinity = anti_affinity(
        {"app": "a"}, matchLabelKeys=["run", "absent"], mismatchLabelKeys=["team"]
    )
    selector = [("app", "In", ("a",)), ("run", "In", ("7",)), ("team", "NotIn", ("x",))]
    assert fields({"run": "7", "team": "x"}, affinity=affinity)["anti_affinity"] == (
        AntiAffinityTerm(HOSTNAME, tuple(Requirement(*each) for each in selector)),
    )


def test_a_term_without_a_selector_selects_nothing():
    assert not fields(affinity=anti_affinity({}, labelSelector=None))["anti_affinity"]


def test_overhead_adds_only_to_limits_that_are_set():
    container = {"resources": {"requests": {"memory": "1Gi"}, "limits": {"cpu": 2}}}
    overhead = {"cpu": "250m", "memory": "1Mi"}
    assert fields(container=container, overhead=overhead)["limits"] == {"cpu": 2250}
