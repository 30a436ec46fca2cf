"""The scheduler's records. They are read-only, or they would disagree with its cached state."""

from django.contrib import admin

from controlplane.accounts.admin_base import AdminsOnly, ReadOnlyAdmin
from controlplane.foundation.admin_values import column
from scheduling.models import Claim, Preemption


@admin.register(Claim)
class ClaimAdmin(ReadOnlyAdmin, AdminsOnly):
    about = "What each gang asks of the scheduler, from submit until its last pod is gone."
    list_display = ["title", "queue", "state", "gpus", "priority", "guaranteed", "why", "queued_at"]
    list_filter = ["state", "guaranteed", "queue"]
    list_select_related = ["queue"]
    search_fields = ["title"]
    ordering = ["-priority", "queued_at"]

    @admin.display(description="Why it waits")
    def why(self, claim: Claim) -> str:
        return claim.waiting["message"] if claim.waiting else ""


@admin.register(Preemption)
class PreemptionAdmin(ReadOnlyAdmin, AdminsOnly):
    about = "Every eviction, with its evidence."
    list_display = [
        "created_at",
        column("victim_title", "Stopped"),
        column("preemptor_title", "For"),
        "reason",
        "gpus",
        "finished_at",
    ]
    list_filter = ["reason", "report_only"]
    search_fields = ["victim_title", "preemptor_title"]
    ordering = ["-pk"]
    show_full_result_count = False
