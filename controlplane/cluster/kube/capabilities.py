"""The optional kinds that the cluster serves, as the watcher last saw. Asks only the database."""

from controlplane.cluster.models import Installation

OPTIONAL_KINDS = (("ray.io/v1", "RayJob"), ("ray.io/v1", "RayService"))


def serves(api_version: str, kind: str) -> bool:
    """Whether the cluster has one of OPTIONAL_KINDS."""
    served = Installation.objects.values_list("served_kinds", flat=True).first()
    return [api_version, kind] in (served or [])
