"""The base class of users' specs, and validation that reports all errors at once."""

from controlplane.foundation.schema.base import (
    Choice,
    Duration,
    Json,
    Moment,
    Quantity,
    RawObject,
    Schema,
)
from controlplane.foundation.schema.envelope import (
    API_VERSION,
    Envelope,
    LabelKey,
    LabelValue,
    Metadata,
    Name,
    read_envelope,
)
from controlplane.foundation.schema.validation import validate

__all__ = [
    "API_VERSION",
    "Choice",
    "Duration",
    "Envelope",
    "Json",
    "LabelKey",
    "LabelValue",
    "Metadata",
    "Moment",
    "Name",
    "Quantity",
    "RawObject",
    "Schema",
    "read_envelope",
    "validate",
]
