"""From a user's document to a Manifest."""

import re
from collections.abc import Callable

from cellwright.common.text import nearest
from controlplane.foundation.errors import FieldError, Invalid
from controlplane.foundation.schema import API_VERSION, Json, read_envelope, validate
from controlplane.foundation.schema.base import field_types
from workloads.spec import convert
from workloads.spec.checks import find_faults, metadata_faults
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
    """The manifest and its warnings. Raises Invalid with every fault, by the user's own paths."""
    converted = _convert(document)
    origin = converted.origin
    try:
        envelope = read_envelope(WorkloadSpec, converted.document, generate_name=True)
    except Invalid as error:
        rest = _faults_in_the_rest(converted.document.get("spec") or {}, error.errors)
        raise origin.invalid([*converted.errors, *error.errors, *rest]) from None
    errors = [*converted.errors, *metadata_faults(envelope.metadata), *find_faults(envelope.spec)]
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


def _faults_in_the_rest(spec: object, errors: list[FieldError]) -> list[FieldError]:
    """Apply the rules that span fields to the fields that could be read."""
    if not isinstance(spec, dict):
        return []
    known = field_types(WorkloadSpec)
    unread = {found[1] for error in errors if (found := re.match(r"spec\.(\w+)", error.path))}
    readable = {key: value for key, value in spec.items() if key in known and key not in unread}
    meant = {nearest(key, known) or key for key in sorted(unread)[: len(known)]}
    return find_faults(validate(WorkloadSpec, readable), unread | meant)
