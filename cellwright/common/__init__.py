"""What the client and the server must read and write alike. Not a public API."""

from typing import Any

Json = dict[str, Any]
