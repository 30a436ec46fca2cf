"""Formats a report's figures, for both the table and the HTML page."""

import math

from controlplane.foundation.pages.text import UNKNOWN, number, percent, span
from scheduling.simulator.policies import Setup
from scheduling.simulator.report import Figures

HEADERS = [
    "Quota",
    "Jobs",
    "Never ran",
    "Mean delay",
    "Median",
    "P95",
    "Longest",
    "GPU-hours",
    "Use",
    "Preemptions",
    "Lost GPU-hours",
]


def delay(seconds: float | None) -> str:
    return UNKNOWN if seconds is None else span(seconds)


def cells(figures: Figures) -> list[str]:
    """One table row, in the order of HEADERS."""
    return [
        number(figures.quota_gpus),
        number(figures.jobs),
        number(figures.never_ran),
        delay(figures.mean_delay),
        *(delay(figures.delay_percentile(each)) for each in (50, 95, 100)),
        number(figures.gpu_hours),
        percent(figures.use_percent),
        number(figures.preemptions),
        number(figures.lost_gpu_hours),
    ]


def caption(setup: Setup) -> str:
    interval = setup.checkpoint_seconds
    if math.isinf(interval):
        checkpoints = "no checkpoints"
    else:
        checkpoints = f"a checkpoint every {span(interval)}" if interval else "no work lost"
    return (
        f"Simulated under the policy {setup.policy} ({setup.policy.description}), "
        f"on {setup.gpus_per_node}-GPU nodes, with {checkpoints}."
    )
