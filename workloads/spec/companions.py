"""Attaches a file's Services and ConfigMaps (its companions) to the workloads applied with them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from controlplane.foundation.documents import Document, single_document
from controlplane.foundation.errors import Invalid
from controlplane.foundation.schema import Json, validate
from workloads.spec.kubernetes.companions import COMPANION_KINDS, ConfigMap, Service
from workloads.spec.reading import WORKLOAD_KINDS

ALONE = "Is applied only with a workload, in the same file; it lasts as long as that does."

_COMPANIONS = {kind.lower(): kind for kind in COMPANION_KINDS}
_WORKLOADS = {kind.lower() for _, kind in WORKLOAD_KINDS}


def read_companion(document: Json) -> Service | ConfigMap:
    """Validate a Service or ConfigMap. Raises Invalid."""
    kind = _COMPANIONS[_kind(document)]
    return validate(COMPANION_KINDS[kind], {**document, "apiVersion": "v1", "kind": kind})


def attach_companions(documents: Sequence[Document]) -> dict[int, list[int]]:
    """Add each companion to the workloads that mention it, or else to those in its file.

    Return the document numbers of those workloads, keyed by the companion's document number.
    """
    companions = [each for each in documents if _kind(each.data) in _COMPANIONS]
    if not companions:
        return {}
    workloads = {each.number: each for each in documents if _kind(each.data) in _WORKLOADS}
    mentions = defaultdict(set)
    for workload in workloads.values():
        for text in _scalars(workload.data):
            mentions[text].add(workload.number)
    owners = {}
    for document in companions:
        try:
            companion = read_companion(document.data)
        except Invalid:  # reported when the document itself is applied
            continue
        selected = companion.spec.selector.values() if isinstance(companion, Service) else ()
        named = set().union(*(mentions[text] for text in (companion.metadata.name, *selected)))
        same_file = {number for number, each in workloads.items() if each.file == document.file}
        owners[document.number] = sorted(named & same_file or named or same_file)
        for number in owners[document.number]:
            _add(workloads[number].data.get("spec"), companion.dump())
    return owners


def workload_with_companions(documents: Sequence[Document]) -> Document:
    """Return the documents' only workload, with its companions attached. Raises Invalid."""
    workload = single_document([each for each in documents if _kind(each.data) not in _COMPANIONS])
    for document in (each for each in documents if each is not workload):
        with document.located() as data:
            read_companion(data)
    attach_companions(documents)
    return workload


def _add(spec: Any, companion: Json) -> None:
    """Append to `spec.companions`. A malformed spec is skipped: validation will reject it."""
    if isinstance(spec, dict) and isinstance(earlier := spec.get("companions") or [], list):
        spec["companions"] = [*earlier, companion]


def _kind(data: Any) -> str:
    return str(data.get("kind")).lower() if isinstance(data, dict) else ""


def _scalars(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for value in data.values() if isinstance(data, dict) else data:
            yield from _scalars(value)
    else:
        yield str(data)
