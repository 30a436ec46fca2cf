"""What a scheduling cycle adds to the metrics."""

from controlplane.foundation import histograms
from scheduling.scheduler.commit import Batch


def observe_cycle(batch: Batch, *, deciding: float, committing: float) -> None:
    histograms.DECISION.observe(deciding)
    histograms.COMMIT.observe(committing)
    for claim in batch.moved:
        # A claim that queues again keeps its `queued_at`, so only its first wait is known.
        if claim.placed_at == batch.now and claim.placements == 1 and claim.queue_id:
            waited = (batch.now - claim.queued_at).total_seconds()
            histograms.WAIT.observe(waited, claim.demand["queue"])
