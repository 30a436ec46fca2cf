"""From the bytes of files to documents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from cellwright.common.text import decode
from controlplane.foundation.documents.brackets import without_bulk
from controlplane.foundation.documents.builder import Builder, Fault, Path
from controlplane.foundation.documents.document import Document
from controlplane.foundation.documents.limits import Budget, OverLimit, check_size
from controlplane.foundation.documents.skimming import skim_json, yaml_outline
from controlplane.foundation.documents.tokens import Token, is_json, tokenize, yaml_tokens
from controlplane.foundation.errors import FieldError, Invalid, join_path

_SKIMMED_ABOVE = 100_000  # bytes; less is read in well under a second
_MOST_SKIMMED_TOKENS = 100_000


def read_files(files: Sequence[tuple[str | None, bytes]]) -> list[Document]:
    """The documents of (name, content) pairs, without empty ones and with Lists unpacked.

    Raises Invalid when a file cannot be parsed or a limit is passed. Lesser faults stay on their
    document, to be reported with the errors of validation.
    """
    size = sum(len(content) for _, content in files)
    check_size(size)
    if size > _SKIMMED_ABOVE:
        _skim(files)
    budget = Budget()
    documents: list[Document] = []
    errors: list[FieldError] = []
    for name, content in files:
        try:
            documents += _read(tokenize(_text(content)), name, budget)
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
    """The one map that there must be."""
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


def _skim(files: Sequence[tuple[str | None, bytes]]) -> None:
    """Refuse at once what breaks a limit, wherever it does. Other faults are left to reading."""
    budget, tokens_left = Budget(), iter(range(_MOST_SKIMMED_TOKENS))

    def rationed(tokens: Iterator[Token]) -> Iterator[Token]:
        for token in tokens:
            if next(tokens_left, None) is None:
                raise Invalid([])
            yield token

    for name, content in files:
        try:
            if is_json(text := _text(content)):
                skim_json(text, budget)
            else:
                list(_read(rationed(yaml_tokens(_abridged(text))), name, budget))
        except OverLimit as error:
            raise Invalid(replace(each, file=name) for each in error.errors) from None
        except Invalid:
            continue


def _abridged(text: str) -> str:
    rest = without_bulk(text)
    was_all_in_brackets = rest != text and len(rest) - rest.count("\n") < _SKIMMED_ABOVE
    return rest if was_all_in_brackets else yaml_outline(rest)


def _read(tokens: Iterator[Token], name: str | None, budget: Budget) -> Iterator[Document]:
    builder = Builder(tokens, budget)
    for root, root_line, faults in builder.roots():
        parts = _parts(root, root_line, builder)
        own_faults = _share_out(faults, [prefix for prefix, _, _ in parts])
        for prefix, data, line in parts:
            budget.spend_documents(1, line)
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


def _share_out(faults: list[Fault], prefixes: list[Path]) -> dict[Path, list[FieldError]]:
    shares: dict[Path, list[FieldError]] = {prefix: [] for prefix in prefixes}
    depth = len(prefixes[0]) if prefixes else 0
    for fault in faults:
        if fault.path[:depth] not in shares:  # in the List itself
            raise Invalid([FieldError(join_path(*fault.path), fault.message, fault.line)])
        path = join_path(*fault.path[depth:])
        shares[fault.path[:depth]].append(FieldError(path, fault.message, fault.line))
    return shares
