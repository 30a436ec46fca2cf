"""Each check of the fault run fails on the history that it is there to catch, and on no other."""

from dataclasses import replace

import pytest

from benchmarks.faults.record import HALF_RUNNING_SECONDS, Invariant, Order, Pod, Record
from tests.support.kube import pod_spec
from workloads.render import pin_patch


@pytest.fixture
def record():
    record = Record(gpus_a_node=8)
    record.ordered(Order("job", "jobs", pods=1, gpus_each=8, seconds=5))
    record.ordered(Order("gang", "jobs", pods=2, gpus_each=8, seconds=5))
    record.ordered(Order("spare", "jobs", pods=1, gpus_each=8, seconds=5, spare=True))
    return record


def pod(order, node="a", attempt="1", phase="Running", workload=None):
    name = f"{order}-{attempt}-{node}"
    return Pod(name, name, (workload or order, attempt), node, True, 8, phase, deleted=False)


def broken(record, *history):
    for each in history:
        record.saw(each)
    return {invariant for invariant, _ in record.violations}


def test_one_job_after_another_on_a_node_breaks_nothing(record):
    assert not broken(record, pod("job"), pod("job", phase="Succeeded"), pod("spare"))
    assert record.is_done("job") and not record.is_done("spare")


def test_a_pod_that_is_released_for_a_full_node_overbooks_it(record):
    released = replace(pod("spare", phase="Pending"), bound=False)
    assert broken(record, pod("job"), released) == {Invariant.OVERBOOKED}


@pytest.mark.parametrize(
    "history",
    [
        [pod("job"), pod("job", "b", "2")],
        [pod("job", phase="Succeeded"), pod("job", "b", "2")],
        [pod("job", phase="Failed"), pod("job", "b", workload="twin")],
    ],
    ids=["at once", "after a success", "as two workloads"],
)
def test_running_twice_is_caught(record, history):
    assert broken(record, *history) == {Invariant.RUN_TWICE}


def test_a_gang_may_start_again_when_it_has_lost_a_node(record):
    broken(record, pod("gang", "a"), pod("gang", "b"))
    record.node_removed("a")
    record.saw(replace(pod("gang", "b"), deleted=True))
    record.saw_go(pod("gang", "b").uid)
    assert not broken(record, pod("gang", "b", "2"), pod("gang", "c", "2"))
    assert record.is_running("gang")


def test_the_pod_of_a_removed_node_does_not_run_though_it_is_still_listed(record):
    record.saw(pod("job"))
    record.node_removed("a")
    record.saw_all([pod("job"), pod("job", "b", "2", "Succeeded")])
    assert not broken(record)


def test_a_pod_that_ends_well_as_it_is_preempted_may_run_again(record):
    stopping = replace(pod("spare"), deleted=True)
    ended = replace(stopping, phase="Succeeded")
    assert not broken(record, pod("spare"), stopping, ended, pod("spare", "b", "2"))


def test_only_spare_work_may_be_stopped(record):
    assert not broken(record, pod("spare"), replace(pod("spare"), deleted=True), pod("job", "b"))
    assert len(record.preemptions) == 1
    record.saw_all([])
    assert broken(record) == {Invariant.STOPPED}


def test_half_a_gang_is_given_a_while_and_no_more(record):
    broken(record, pod("gang", "a"), pod("gang", "b", phase="Pending"))
    record.check_gangs(0)
    record.check_gangs(HALF_RUNNING_SECONDS)
    assert not broken(record)
    record.check_gangs(HALF_RUNNING_SECONDS + 1)
    assert broken(record) == {Invariant.HALF_RUNNING}


def test_a_pod_that_nobody_asked_for_is_an_orphan(record):
    assert broken(record, pod("stranger")) == {Invariant.ORPHAN}


def test_a_list_after_a_gap_is_not_mistaken_for_overbooking(record):
    record.saw(pod("job"))
    record.saw_all([pod("spare"), pod("job", phase="Succeeded")])
    assert not broken(record)


def test_a_pod_is_read_as_cellwright_pins_it():
    labels = {"cellwright/workload": "uid", "cellwright/attempt": "2"}
    spec = pod_spec(gpus=4) | pin_patch({}, "node-7", [])["spec"]
    metadata = {"uid": "u", "name": "job-x", "labels": labels}
    read = Pod.read({"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}})
    assert (read.order_name, read.node, read.bound, read.gpus) == ("job", "node-7", False, 4)
