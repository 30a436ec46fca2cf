"""A generated trace with the habits of a real one: bursts, long tails and odd sizes."""

import gzip
import random

from scheduling.simulator import Policy, Setup, read_quotas, read_trace, replay, summarize
from tests.scheduling.simulator.test_replay import assert_none_starts_later, assert_sound

QUOTAS = b"vc,nodes,gpus\nteamA,2,16\nteamB,3,24\nteamC,5,40\nteamD,9,72\n"
DAY = 86_400


def trace(quotas):
    """Each team submits a burst on a day of its own. One of its jobs takes its whole quota."""
    chance = random.Random(7)
    rows = ["job_id,user,vc,gpu_num,cpu_num,state,submit_time,duration"]
    for day, (team, quota) in enumerate(quotas.items(), start=100):
        sizes = chance.choices([1, 2, 3, 6, 8, 12, 16], [9, 2, 1, 1, 4, 1, 2], k=60)
        for gpus in [*sizes, quota]:
            state = chance.choice(["COMPLETED", "CANCELLED", "FAILED"])
            submitted = day * DAY + chance.randrange(3600)
            duration = min(round(chance.lognormvariate(7, 1.5)), DAY // 4)
            rows.append(f"{len(rows)},u,{team},{gpus},4,{state},{submitted},{duration}")
    return gzip.compress("\n".join(rows).encode())


def test_cells_delay_no_job_and_borrowing_helps_every_queue():
    quotas = read_quotas(QUOTAS)
    jobs = read_trace(trace(quotas), quotas).jobs
    assert len(jobs) == 244, "a failed or cancelled job held its GPUs too"

    private, reserved, shared = (
        summarize(replay(jobs, Setup(quotas, policy)))
        for policy in (Policy.PRIVATE, Policy.RESERVED, Policy.SHARED)
    )
    assert_none_starts_later(reserved.replay, private.replay)
    assert_sound(shared.replay)
    assert shared.overall.mean_delay <= private.overall.mean_delay / 2
    assert [q for q in quotas if shared.queues[q].mean_delay > private.queues[q].mean_delay] == []
