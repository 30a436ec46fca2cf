"""What a scheduling cycle adds to the metrics."""

from controlplane.foundation import histograms
from scheduling.scheduler.commit import CycleWrites


def observe_cycle(writes: CycleWrites, *, deciding: float, committing: float) -> None:
    histograms.DECISION.observe(deciding)
    histograms.COMMIT.observe(committing)
    for claim in writes.moved:
        # A claim that queues again keeps its `queued_at`, so only its first wait is known.
        if claim.placed_at == writes.now and claim.placements == 1 and claim.queue_id:
            waited = (writes.now - claim.queued_at).total_seconds()
            histograms.WAIT.observe(waited, claim.demand["queue"])
