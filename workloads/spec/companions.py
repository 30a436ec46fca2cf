"""Giving the Services and ConfigMaps of a file to the workloads that they came with."""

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
    """Raises Invalid."""
    kind = _COMPANIONS[_kind(document)]
    return validate(COMPANION_KINDS[kind], {**document, "apiVersion": "v1", "kind": kind})


def attach_companions(documents: Sequence[Document]) -> dict[int, list[int]]:
    """Add each to `spec.companions` of the workloads that mention it, or else of those in its file.

    Returns the numbers of those workloads' documents, by the number of the companion's.
    """
    companions = [each for each in documents if _kind(each.data) in _COMPANIONS]
    if not companions:
        return {}
    workloads = {each.number: each for each in documents if _kind(each.data) in _WORKLOADS}
    mentions = defaultdict(set)
    for workload in workloads.values():
        for text in _texts(workload.data):
            mentions[text].add(workload.number)
    hosts = {}
    for document in companions:
        try:
            companion = read_companion(document.data)
        except Invalid:  # reported when the document itself is applied
            continue
        selected = companion.spec.selector.values() if isinstance(companion, Service) else ()
        named = set().union(*(mentions[text] for text in (companion.metadata.name, *selected)))
        beside = {number for number, each in workloads.items() if each.file == document.file}
        hosts[document.number] = sorted(named & beside or named or beside)
        for number in hosts[document.number]:
            _add(workloads[number].data.get("spec"), companion.dump())
    return hosts


def workload_with_companions(documents: Sequence[Document]) -> Document:
    """For where one workload is wanted. Raises Invalid."""
    workload = single_document([each for each in documents if _kind(each.data) not in _COMPANIONS])
    for document in (each for each in documents if each is not workload):
        with document.located() as data:
            read_companion(data)
    attach_companions(documents)
    return workload


def _add(spec: Any, companion: Json) -> None:
    """A spec that cannot take it is refused in any case."""
    if isinstance(spec, dict) and isinstance(earlier := spec.get("companions") or [], list):
        spec["companions"] = [*earlier, companion]


def _kind(data: Any) -> str:
    return str(data.get("kind")).lower() if isinstance(data, dict) else ""


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for value in data.values() if isinstance(data, dict) else data:
            yield from _texts(value)
    else:
        yield str(data)
