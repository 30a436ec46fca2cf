"""The names, labels and annotations of the objects that Cellwright makes."""

import re

from controlplane.cluster import labels
from controlplane.foundation.schema import Json
from workloads.drivers import owned_drivers
from workloads.render.plan import Identity, Plan, PodGroup

_KAIWO = "kaiwo.silogen.ai/"


def attempt_name(plan: Plan, identity: Identity, attempt: int) -> str:
    if plan.keeps_name and len(identity.name) <= plan.driver.longest_name:
        return identity.name
    return _name(identity, str(attempt), plan.driver.longest_name)


def download_name(identity: Identity) -> str:
    return _name(identity, "download", owned_drivers()["Job"].longest_name)


def _name(identity: Identity, last: str, max_length: int) -> str:
    suffix = f"-{str(identity.uid)[:8]}-{last}"
    return identity.name[: max_length - len(suffix)] + suffix


def selector(identity: Identity, attempt: int | None = None) -> dict[str, str]:
    numbered = {} if attempt is None else {labels.ATTEMPT: str(attempt)}
    return {labels.WORKLOAD: str(identity.uid), **numbered}


def own_labels(plan: Plan, identity: Identity, attempt: int | None = None) -> dict[str, str]:
    """Our labels for an object. Kaiwo's are included for dashboards and scripts that use them."""
    return {
        f"{_KAIWO}user": _label_value(identity.owner),
        f"{_KAIWO}name": identity.name,
        f"{_KAIWO}type": plan.type,
        f"{_KAIWO}run-id": str(identity.uid),
        labels.INSTALLATION: str(identity.installation),
        **selector(identity, attempt),
    }


def lasting_labels(plan: Plan, identity: Identity, group: PodGroup) -> dict[str, str]:
    """The labels that the group's pods have in every attempt, including Kubernetes' own."""
    label_set = {**group.template["metadata"].get("labels", {}), **own_labels(plan, identity)}
    if plan.controller == "Deployment":
        label_set.setdefault("app", identity.name)
    if attempt_name(plan, identity, 1) == identity.name:
        label_set |= dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), identity.name)
    return {**label_set, labels.POD_SET: group.name}


def download_labels(plan: Plan, identity: Identity) -> dict[str, str]:
    return {**own_labels(plan, identity), f"{_KAIWO}type": "downloader"}


def _label_value(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "-", text)[:63].strip("-_.")


def new_object(
    api_version: str,
    kind: str,
    name: str,
    identity: Identity,
    label_set: dict[str, str],
    **body: object,
) -> Json:
    metadata = {"name": name, "namespace": identity.namespace, "labels": dict(label_set)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}
