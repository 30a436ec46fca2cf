"""Turns a manifest into a plan, and a plan into Kubernetes objects. No Django, network or clock."""

from workloads.render.companions import render_companions
from workloads.render.naming import attempt_name, download_name
from workloads.render.objects import render_attempt, render_download, render_shared, render_volumes
from workloads.render.placement import pin_patch
from workloads.render.plan import DOWNLOAD, HEAD, SUBMITTER, WORKERS, Facts, Identity, Plan
from workloads.render.planner import make_plan

__all__ = [
    "DOWNLOAD",
    "HEAD",
    "SUBMITTER",
    "WORKERS",
    "Facts",
    "Identity",
    "Plan",
    "attempt_name",
    "download_name",
    "make_plan",
    "pin_patch",
    "render_attempt",
    "render_companions",
    "render_download",
    "render_shared",
    "render_volumes",
]
