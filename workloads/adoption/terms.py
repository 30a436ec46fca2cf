"""What an owner asks for, in the labels and annotations of a Job or pod."""

from collections.abc import Mapping

from pydantic import Field

from controlplane.cluster import labels
from controlplane.cluster.kueue.names import PRIORITY_CLASS
from controlplane.foundation.errors import Invalid
from controlplane.foundation.schema import (
    Duration,
    Json,
    LabelKey,
    LabelValue,
    Name,
    Schema,
    validate,
)
from scheduling.specs import Priority, Word
from workloads.spec.convert import KUEUE_TOPOLOGY

LARGEST_GANG = 10_000


class Terms(Schema):
    gang: LabelValue | None = None
    gang_size: int | None = Field(None, ge=1, le=LARGEST_GANG)
    priority: Priority | None = None
    priority_class: Name | None = None
    borrow: bool | None = None
    duration: Duration | None = None
    gpu_model: Word | None = None
    required_topology: LabelKey | None = None
    preferred_topology: LabelKey | None = None
    multi_zone: bool | None = None


# By field, the key under which it is written.
KEYS = {
    field.alias or name: f"cellwright/{name.replace('_', '-')}"
    for name, field in Terms.model_fields.items()
}
_KUEUE_KEYS = {
    "priorityClass": PRIORITY_CLASS,
    "requiredTopology": KUEUE_TOPOLOGY["requiredTopologyLabel"],
    "preferredTopology": KUEUE_TOPOLOGY["preferredTopologyLabel"],
}


class Malformed(ValueError):
    pass


def queue_named(metadata: Mapping[str, str]) -> str:
    """The queue that the labels name; empty for the default queue."""
    return metadata.get(labels.QUEUE) or metadata.get(labels.KUEUE_QUEUE, "")


def read_terms(metadata: Mapping[str, str]) -> Terms:
    """Read them from labels and annotations alike. Raises Malformed."""
    keys = {name: key for name, key in (*_KUEUE_KEYS.items(), *KEYS.items()) if metadata.get(key)}
    try:
        terms = validate(Terms, {name: metadata[key].strip() for name, key in keys.items()})
    except Invalid as error:
        faults = (
            f"{keys[each.path]} is {metadata[keys[each.path]][:40]!r}: {each.message}"
            for each in error.errors
        )
        raise Malformed(" ".join(faults)) from None
    if (terms.gang is None) != (terms.gang_size is None):
        raise Malformed(f"{labels.GANG} and {KEYS['gangSize']} must be given together.")
    return _consistent(terms)


def joined(agreed: Terms, own: Terms) -> Terms:
    """Merge a pod's terms into its gang's. Raises Malformed if they contradict each other."""
    theirs, mine = _given(agreed), _given(own)
    for name in sorted(mine.keys() & theirs.keys()):
        if mine[name] != theirs[name]:
            raise Malformed(f"{KEYS[name]} is {mine[name]}, but its gang's is {theirs[name]}.")
    return agreed if mine.keys() <= theirs.keys() else _consistent(validate(Terms, theirs | mine))


def _given(terms: Terms) -> Json:
    return terms.model_dump(mode="json", by_alias=True, exclude_none=True)


def _consistent(terms: Terms) -> Terms:
    if terms.priority is not None and terms.priority_class:
        raise Malformed(f"Give {KEYS['priority']} or a priority class, not both.")
    return terms
