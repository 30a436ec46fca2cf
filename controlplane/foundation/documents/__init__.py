"""Reads users' YAML and JSON within the request limits, keeping the line of every value."""

from controlplane.foundation.documents.document import Document
from controlplane.foundation.documents.limits import MAX_BYTES, check_size
from controlplane.foundation.documents.reader import (
    read_document,
    read_documents,
    read_files,
    single_document,
)

__all__ = [
    "MAX_BYTES",
    "Document",
    "check_size",
    "read_document",
    "read_documents",
    "read_files",
    "single_document",
]
