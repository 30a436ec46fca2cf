"""Turns a manifest into a plan, and a plan into Kubernetes objects. No Django, network or clock."""

from workloads.render.companions import render_companions
from workloads.render.objects import render_attempt, render_download, render_shared, render_volumes
from workloads.render.placement import pin_patch
from workloads.render.plan import WORKERS, Facts, Identity, Plan
from workloads.render.planner import make_plan

__all__ = [
    "WORKERS",
    "Facts",
    "Identity",
    "Plan",
    "make_plan",
    "pin_patch",
    "render_attempt",
    "render_companions",
    "render_download",
    "render_shared",
    "render_volumes",
]
