"""Deliberate differences from Kaiwo that no test of one feature shows by itself."""

from django.core.management.sql import emit_post_migrate_signal

from controlplane.foundation.conditions import find_condition
from scheduling.models import Claim, Queue
from tests.scheduling.world import World, fresh
from tests.workloads.lifecycle.story import Story
from tests.workloads.lifecycle.test_volumes import report
from workloads.lifecycle.actions import Create, Remove
from workloads.lifecycle.observed import Eviction
from workloads.models import Workload
from workloads.phases import Phase


def kaiwo_job(name, **spec):
    head = {"apiVersion": "kaiwo.silogen.ai/v1alpha1", "kind": "KaiwoJob"}
    return {**head, "metadata": {"name": name}, "spec": {"image": "img", "entrypoint": "x", **spec}}


def test_a_cpu_waiter_ends_no_overdue_job_and_gpus_per_replica_count_as_demand(api):
    world = World()
    world.add_nodes(1)
    world.queue("stopped", quota=[], hold=True)
    overdue = world.submit(gpus=8, duration=60)
    api.post("apply/", kaiwo_job("cpu", clusterQueue="stopped"))
    world.run()
    world.later(hours=1)
    world.run()
    assert Claim.objects.waiting().count() == 1 and fresh(overdue).eviction is None

    api.post("apply/", kaiwo_job("gpu", replicas=1, gpusPerReplica=8))
    world.run()
    assert fresh(overdue).eviction.reason == "Overdue"


def test_an_idle_preemption_keeps_the_volume_and_the_record():
    story = Story(gpus=8, storage={"data": {"storageSize": "1Gi"}})
    story.asked(Create)[0].group.created_at = story.observed.now
    story.step()
    report(story)
    story.run("n1")
    story.evict(Eviction("Idle", "It was idle.", requeue=False))
    story.step()
    assert [ref.kind for removal in story.asked(Remove) for ref in removal.refs] == ["Job"]
    assert story.finish_removal() is Phase.TERMINATED
    assert not (story.decision.calls or story.decision.forget)


def test_the_worst_replica_gives_the_phase_and_a_condition_is_kept_once():
    story = Story(type="service", replicas=2, gpusPerReplica=1)
    assert story.run("n1") is Phase.PENDING and story.status.ready_replicas == 1
    assert story.run("n2") is Phase.RUNNING
    conditions = story.status.conditions
    story.step(60)
    assert story.status.conditions == conditions, "time alone changes none"
    assert [each["type"] for each in conditions] == ["Schedulable", "Admitted"]
    assert find_condition(conditions, "Admitted")["status"] == "True"


def test_the_owner_is_who_submits_whatever_user_says(api_as, db):
    World().queue("default", open=True)
    api_as("ada").post("apply/", kaiwo_job("mine", user="grace@example.com"))
    assert Workload.objects.get().owner.username == "ada"


def test_an_upgrade_does_not_reopen_a_default_queue_that_was_closed(db):
    World().queue("default", quota=[], hold=True)
    emit_post_migrate_signal(0, False, "default")
    (queue,) = Queue.objects.all()
    assert (queue.settings.quota, queue.settings.hold) == ([], True)
