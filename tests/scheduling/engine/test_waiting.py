from scheduling.engine import ForeignPod, GpuShare, Phase, QuotaLine, WaitReason
from tests.scheduling.engine.support import Cluster, gang, node, nodes, pods, queue

IN_QUOTA = {"queue": "a", "borrow": False}


def test_a_wait_has_a_reason_numbers_blockers_and_a_position():
    cluster = Cluster(nodes(2), queue("a", 16))
    cluster.fill("job", 2, pods(1, 6), **IN_QUOTA)
    cluster.submit("four", pods(1, 4), **IN_QUOTA)
    wait = cluster.waits["four"]
    assert (wait.reason, wait.blocked_by) == (WaitReason.FRAGMENTED, ("job0", "job1"))
    assert wait.message == (
        "Needs 4 GPUs on one node; of the 16 GPUs of queue a, 4 are free, at most 2 together."
    )
    preview = cluster.engine.preview_claim(gang("new", pods(2, 4), queued_at=9, **IN_QUOTA), 9)
    assert (preview.wait.reason, preview.position) == (WaitReason.QUOTA_IN_USE, 2)
    assert cluster.schedule().waits == {}


def test_a_borrower_is_told_that_it_has_no_quota():
    cluster = Cluster(nodes(1), queue("a"))
    cluster.submit("owner", pods(1, 6))
    cluster.submit("guest", pods(1, 4), queue="a")
    assert cluster.waits["guest"].message == (
        "Needs 4 GPUs on one node; 2 are free. Queue a has a quota of 0, so it can only borrow."
    )


def test_a_wait_is_explained_by_a_model_that_could_hold_it():
    cluster = Cluster([*nodes(4), *nodes(2, 8, "l4", prefix="l")])
    cluster.fill("job", 17, pods(models=("h100",)))
    cluster.submit("gang", pods(4, 8), borrow=False)
    cluster.submit("guest", pods(4, 8), priority=-1)
    assert "of the 32 h100 GPUs of queue default, 15 are free" in cluster.waits["gang"].message
    assert "15 are free" in cluster.waits["guest"].message


def test_a_short_resource_is_named():
    cluster = Cluster(nodes(1))
    cluster.set_foreign("database", ForeignPod("n0", requests={"cpu": 60_000}))
    cluster.submit("job", pods(cpu=8))
    assert cluster.waits["job"].message == (
        "Each pod needs 8 CPUs; the nodes with its GPUs free have at most 4 CPUs left."
    )


def test_a_pod_that_shares_a_gpu_is_told_which_resource_is_short():
    cluster = Cluster([node("full", 1), node("free", 1)])
    cluster.submit("whole", pods(nodes=("full",)))
    cluster.set_foreign("database", ForeignPod("free", requests={"cpu": 60_000}))
    cluster.submit("job", pods(cpu=8, share=GpuShare(50)))
    assert cluster.waits["job"].reason is WaitReason.INSUFFICIENT_RESOURCES


def starving_cluster(**options):
    """`large` needs a whole node of the two, and each has a small job on it."""
    cluster = Cluster([*nodes(2), node("l4", 4, "l4")], starvation_seconds=600)
    cluster.submit("long", pods(1, 7, models=("h100",)))
    cluster.submit("short", pods(1, 2, models=("h100",)), **options)
    cluster.submit("large", pods(1, 8, models=("h100",)))
    return cluster


def test_small_claims_overtake_a_large_one_only_until_it_starves():
    cluster = starving_cluster()
    small = {"borrow": False}
    assert cluster.submit("early", pods(1, 2, models=("h100",)), **small).placed == ["early"]
    cluster.schedule(after=600)
    cluster.submit("late", pods(1, 2, models=("h100",)), **small)
    wait = cluster.waits["late"]
    assert (wait.reason, wait.blocked_by) == (WaitReason.BEHIND_OTHERS, ("large",))
    assert cluster.finish("short", "early").placed == ["large"]


def test_claims_that_will_not_delay_a_starving_one_are_backfilled():
    cluster = starving_cluster(expected_duration=5000)
    cluster.schedule(after=600)
    h100 = {"models": ("h100",)}
    cluster.submit("elsewhere", pods(**h100), borrow=False)
    cluster.submit("other model", pods(models=("l4",)), borrow=False)
    cluster.submit("brief", pods(1, 2, **h100), borrow=False, expected_duration=100)
    cluster.submit("slow", pods(1, 2, **h100), borrow=False, expected_duration=9000)
    cluster.submit("evictable", pods(1, 2, **h100))
    assert cluster.in_phase(Phase.WAITING) == ["large", "slow"]
    assert cluster.borrows("evictable")


def test_a_starving_borrower_blocks_its_own_queue_and_no_other():
    cluster = Cluster(nodes(1), queue("a"), queue("b", 4), starvation_seconds=600)
    cluster.submit("first", queue="a")
    cluster.submit("large", pods(1, 8), queue="a")
    cluster.schedule(after=600)
    assert cluster.submit("late", queue="a").placed == []
    assert cluster.submit("neighbour", queue="b").placed == ["neighbour"]
    assert cluster.finish("first", "neighbour").placed == ["large"]


def test_strict_order_allows_overtaking_only_inadmissible_claims():
    cluster = Cluster(nodes(1), queue("a", 8, strict_order=True))
    cluster.submit("impossible", pods(1, 9), queue="a")
    cluster.submit("first", queue="a")
    cluster.submit("large", pods(1, 8), queue="a")
    cluster.submit("small", queue="a")
    assert cluster.in_phase(Phase.PLACED) == ["first"]
    assert cluster.waits["small"].blocked_by == ("large",)
    assert cluster.finish("large").placed == ["small"]


def test_a_held_queue_starts_nothing_and_stops_nothing():
    cluster = Cluster(nodes(1), queue("a", 8))
    cluster.submit("running", queue="a")
    cluster.set_queues(queue("a", 8, held=True))
    cluster.submit("new", queue="a")
    assert cluster.guaranteed("running") and cluster.waits["new"].reason is WaitReason.QUEUE_HELD
    assert cluster.set_queues(queue("a", 8)).placed == ["new"]


def test_a_claim_starts_when_the_hardware_it_needs_arrives():
    cluster = Cluster([])
    cluster.submit("job")
    assert cluster.waits["job"].reason is WaitReason.UNSCHEDULABLE
    assert cluster.set_node(node("n")).placed == ["job"]


def test_a_finished_job_does_not_retry_every_pending_claim():
    cluster = Cluster(nodes(2), explain=False)
    for number in range(10_000):
        unlike = pods(1, 1 + number % 2 * 7, requests={"memory": number + 1})
        cluster.add(gang(f"job{number:05d}", unlike, queued_at=number))
    cluster.schedule()
    decisions = cluster.finish("job00000")
    assert len(decisions.placed) == 1 and decisions.attempts <= 8
    assert cluster.schedule().attempts == 0


def test_a_borrower_is_told_of_its_queues_pinned_cell():
    cluster = Cluster(nodes(1), queue("a", 0, QuotaLine(level="node", pinned="n0")))
    cluster.submit("named", pods(1, 8), queue="a", pinned="n0")
    cluster.submit("unnamed", queue="a")
    assert "quota of 0 outside its pinned n0 (name one" in cluster.waits["unnamed"].message


def test_a_used_up_share_of_the_cpu_is_not_called_fragmentation():
    cluster = Cluster(nodes(1), queue("a", 4))
    cluster.submit("greedy", pods(cpu=30), queue="a")
    cluster.submit("next", pods(cpu=8), queue="a", borrow=False)
    wait = cluster.waits["next"]
    assert (wait.reason, wait.blocked_by) == (WaitReason.INSUFFICIENT_RESOURCES, ("greedy",))
    assert wait.message == (
        "Of the 4 GPUs of queue a, 3 are free. "
        "Each pod needs 8 CPUs, more than their share has left."
    )
