"""Formats and limits that the client and the server share. Not a public API."""

from typing import Any

Json = dict[str, Any]
