"""Reads YAML and JSON files into documents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from cellwright.common.text import decode
from controlplane.foundation.documents.builder import Builder, Fault, Path
from controlplane.foundation.documents.document import Document
from controlplane.foundation.documents.limits import Budget, OverLimit, check_size
from controlplane.foundation.documents.tokens import Token, tokenize
from controlplane.foundation.errors import FieldError, Invalid, join_path


def read_files(files: Sequence[tuple[str | None, bytes]]) -> list[Document]:
    """The documents of (name, content) pairs, without empty ones and with Lists unpacked.

    Raises Invalid when a file cannot be parsed or a limit is exceeded. Lesser faults, such as a
    repeated key, stay on their document, to be reported with the validation errors.
    """
    check_size(sum(len(content) for _, content in files))
    budget = Budget()
    documents: list[Document] = []
    errors: list[FieldError] = []
    for name, content in files:
        try:
            documents += _read(tokenize(_text(content), budget), name, budget)
        except Invalid as error:
            errors += [replace(each, file=name) for each in error.errors]
            if isinstance(error, OverLimit):
                break
    if errors:
        raise Invalid(errors)
    return documents


def read_documents(content: bytes | str) -> list[Document]:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    return read_files([(None, data)])


def read_document(content: bytes | str) -> Document:
    return single_document(read_documents(content))


def single_document(documents: list[Document]) -> Document:
    """The only document, which must be a map. Raises Invalid otherwise."""
    if len(documents) != 1:
        hint = " Send several to apply/." if documents else ""
        raise Invalid.at("", f"Expected one document, and found {len(documents)}.{hint}")
    if not isinstance(documents[0].data, dict):
        raise Invalid(documents[0].locate([FieldError("", "Must be a map of keys and values.")]))
    return documents[0]


def _text(content: bytes) -> str:
    try:
        return decode(content)
    except ValueError as error:
        raise Invalid.at("", str(error)) from None


def _read(tokens: Iterator[Token], name: str | None, budget: Budget) -> Iterator[Document]:
    builder = Builder(tokens, budget)
    for root, root_line, faults in builder.roots():
        parts = _parts(root, root_line, builder)
        own_faults = _faults_by_document(faults, [prefix for prefix, _, _ in parts])
        for prefix, data, line in parts:
            budget.spend_document(line)
            yield Document(data, line, budget.documents, name, own_faults[prefix], builder.lines)


def _parts(root: Any, line: int, builder: Builder) -> list[tuple[Path, Any, int]]:
    """The documents in a top-level value, each with its path and line."""
    prefix: Path
    if isinstance(root, list):
        prefix, items = (), root
    elif _is_list_object(root):
        prefix, items = ("items",), root["items"]
    else:
        return [] if root is None else [((), root, line)]
    lines: Any = builder.lines[id(items)]
    return [((*prefix, n), item, lines[n]) for n, item in enumerate(items) if item is not None]


def _is_list_object(root: Any) -> bool:
    """Kubernetes' `List`, or a page of our own API, which has no kind."""
    return (
        isinstance(root, dict)
        and isinstance(root.get("items"), list)
        and str(root.get("kind", "List")).lower().endswith("list")
    )


def _faults_by_document(faults: list[Fault], prefixes: list[Path]) -> dict[Path, list[FieldError]]:
    grouped: dict[Path, list[FieldError]] = {prefix: [] for prefix in prefixes}
    depth = len(prefixes[0]) if prefixes else 0
    for fault in faults:
        if fault.path[:depth] not in grouped:  # in the List itself
            raise Invalid([FieldError(join_path(*fault.path), fault.message, fault.line)])
        path = join_path(*fault.path[depth:])
        grouped[fault.path[:depth]].append(FieldError(path, fault.message, fault.line))
    return grouped
