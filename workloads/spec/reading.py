"""Reads a user's document into a validated Manifest."""

import re
from collections.abc import Callable

from cellwright.common.text import nearest
from controlplane.foundation.errors import FieldError, Invalid
from controlplane.foundation.schema import API_VERSION, Json, read_envelope, validate
from controlplane.foundation.schema.base import field_types
from workloads.spec import convert
from workloads.spec.checks import find_errors, metadata_errors
from workloads.spec.manifest import Converted, Manifest
from workloads.spec.warnings import find_warnings
from workloads.spec.workload import WorkloadSpec

# By apiVersion and kind.
WORKLOAD_KINDS: dict[tuple[str, str], Callable[[Json], Converted]] = {
    (API_VERSION, "Workload"): convert.from_workload,
    (convert.KAIWO_API_VERSION, "KaiwoJob"): convert.from_kaiwo,
    (convert.KAIWO_API_VERSION, "KaiwoService"): convert.from_kaiwo,
    ("batch/v1", "Job"): convert.from_job,
}


def read_workload(document: object) -> tuple[Manifest, list[str]]:
    """Return the manifest and its warnings. Raises Invalid with all errors, at the user's paths."""
    converted = _convert(document)
    origin = converted.origin
    try:
        envelope = read_envelope(WorkloadSpec, converted.document, generate_name=True)
    except Invalid as error:
        rest = _cross_field_errors(converted.document.get("spec") or {}, error.errors)
        raise origin.invalid([*converted.errors, *error.errors, *rest]) from None
    errors = [*converted.errors, *metadata_errors(envelope.metadata), *find_errors(envelope.spec)]
    if errors:
        raise origin.invalid(errors)
    unused = find_warnings(envelope.metadata, envelope.spec)
    warnings = [f"{origin.locate(path)} {text}" for path, text in unused]
    return Manifest(envelope.metadata, envelope.spec, origin), [*converted.warnings, *warnings]


def _convert(document: object) -> Converted:
    if not isinstance(document, dict):
        raise Invalid.at("", "Must be a map with apiVersion, kind, metadata and spec.")
    written = str(document.get("kind") or "Workload")
    for (api_version, kind), converter in WORKLOAD_KINDS.items():
        if kind.lower() != written.lower():
            continue
        if str(document.get("apiVersion") or api_version).lower() != api_version:
            raise Invalid.at("apiVersion", f"Must be {api_version} for a {kind}.")
        return converter({**document, "kind": kind})
    kinds = ", ".join(kind for _, kind in WORKLOAD_KINDS)
    raise Invalid.at("kind", f"Must be one of {kinds}, not {written[:80]!r}.")


def _cross_field_errors(spec: object, errors: list[FieldError]) -> list[FieldError]:
    """Run the cross-field rules on the valid fields, so that all errors are reported at once."""
    if not isinstance(spec, dict):
        return []
    known = field_types(WorkloadSpec)
    invalid = {found[1] for error in errors if (found := re.match(r"spec\.(\w+)", error.path))}
    valid = {key: value for key, value in spec.items() if key in known and key not in invalid}
    meant = {nearest(key, known) or key for key in sorted(invalid)[: len(known)]}
    return find_errors(validate(WorkloadSpec, valid), invalid | meant)
