"""Reading the conditions of a Kueue Workload. Pure."""

from controlplane.foundation.conditions import find_condition
from controlplane.foundation.schema import Json

# The reasons for which freeing GPUs might get a Workload admitted.
_WANTS_QUOTA = ("Pending", "WaitingForQuota", "TopologyPlacementFailed")


def wants_quota(conditions: list[Json]) -> bool:
    """Not while Kueue is already preempting for it."""
    said = find_condition(conditions, "QuotaReserved") or {}
    lacks = said.get("status") == "False" and said.get("reason") in _WANTS_QUOTA
    return lacks and "Pending the preemption" not in said.get("message", "")
