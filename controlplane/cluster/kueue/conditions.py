"""Reading the conditions of a Kueue Workload. Pure."""

from controlplane.foundation.conditions import find_condition
from controlplane.foundation.schema import Json

# The reasons for which freeing GPUs might get a Workload admitted.
_WANTS_QUOTA = ("Pending", "WaitingForQuota", "TopologyPlacementFailed")


def wants_quota(conditions: list[Json]) -> bool:
    """Whether the Workload is waiting for quota, and Kueue is not already preempting for it."""
    reserved = find_condition(conditions, "QuotaReserved") or {}
    lacks = reserved.get("status") == "False" and reserved.get("reason") in _WANTS_QUOTA
    return lacks and "Pending the preemption" not in reserved.get("message", "")
