"""The optional kinds that the cluster serves, as the watcher last stored them."""

from controlplane.cluster.models import Installation

# The apiVersion and kind of each custom resource to watch. Higher apps add theirs as they load.
OPTIONAL_KINDS: set[tuple[str, str]] = set()


def serves(api_version: str, kind: str) -> bool:
    """Whether the cluster has one of OPTIONAL_KINDS."""
    served = Installation.objects.values_list("served_kinds", flat=True).first()
    return [api_version, kind] in (served or [])
