import math
from uuid import uuid4

import pytest

from controlplane.cluster.watcher.debounce import (
    MAX_SECONDS,
    NEXT_POD_SECONDS,
    ROUTINE_SECONDS,
    Debouncer,
)
from controlplane.cluster.watcher.feed import Listed, Seen

OURS = {"workload_uid": uuid4(), "deleting_at": None}


def pod(deleted=False, **columns):
    usual = {"phase": "Pending", "gates": [], "controller": {"kind": "Job"}}
    return Seen("Pod", OURS | usual | columns, deleted)


def job(**status):
    return Seen("Job", OURS | {"status": status})


def store_at(*updates, every=0.01):
    debouncer = Debouncer()
    for number, update in enumerate(updates):
        debouncer.note(update, number * every)
    return debouncer.store_at


URGENT = {
    "a pod that has ended": pod(phase="Succeeded"),
    "a pod that is stopping": pod(deleting_at="soon"),
    "a pod that has gone": pod(deleted=True),
    "another's pod, which takes room": pod(workload_uid=None),
    "a replica that waits for its node": pod(gates=["g"], controller={"kind": "ReplicaSet"}),
    "a Job that has ended": job(conditions=[{"type": "Complete"}]),
    "a node": Seen("Node", {}),
    "a list": Listed("Pod", []),
}


@pytest.mark.parametrize("update", URGENT.values(), ids=URGENT)
def test_what_holds_something_up_is_stored_at_once(update):
    assert store_at(job(), update) == 0.01


def test_a_start_is_stored_in_one_go_however_long_its_news_keeps_coming():
    assert store_at() == math.inf
    assert store_at(job(), pod(), job(startTime="now"), pod(phase="Running")) == ROUTINE_SECONDS


def test_a_gang_is_stored_once_its_job_has_made_it_or_its_pods_stop_coming():
    gated = pod(gates=["g"])
    assert store_at(gated, gated, job(startTime="now")) == 0.02
    assert store_at(gated, gated) == 0.01 + NEXT_POD_SECONDS
    assert store_at(*[gated] * 500) == ROUTINE_SECONDS


@pytest.mark.parametrize(("seconds", "wait"), [(0, ROUTINE_SECONDS), (0.05, 1), (9, MAX_SECONDS)])
def test_routine_news_waits_longer_while_storing_is_slow(seconds, wait):
    debouncer = Debouncer()
    debouncer.note(pod(deleted=True), 0)
    debouncer.note_stored(-seconds, 0)
    debouncer.note(pod(), 0)
    assert debouncer.store_at == wait


def test_a_slow_commit_is_soon_forgotten():
    debouncer = Debouncer()
    debouncer.note_stored(0, 9)
    debouncer.note(pod(), 60)
    assert debouncer.store_at == 60 + ROUTINE_SECONDS
