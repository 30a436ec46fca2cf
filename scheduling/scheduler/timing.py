"""What a pass adds to the metrics."""

from controlplane.foundation import histograms
from scheduling.scheduler.commit import Batch


def note_pass(batch: Batch, *, deciding: float, committing: float) -> None:
    if batch.empty:
        return
    histograms.DECISION.observe(deciding)
    histograms.COMMIT.observe(committing)
    for claim in batch.moved:
        # A claim that queues again keeps its `queued_at`, so only its first wait can be told.
        if claim.placed_at == batch.now and claim.placements == 1 and claim.queue_id:
            waited = (batch.now - claim.queued_at).total_seconds()
            histograms.WAIT.observe(waited, claim.demand["queue"])
