"""JSON merge patch (RFC 7386)."""

from typing import Any

from json_merge_patch import merge


def merge_patch(target: Any, patch: Any) -> Any:
    """A patched copy: maps merge, null removes a key, and anything else replaces."""
    return merge(_copy_maps(target), patch)  # `merge` edits its first argument


def _copy_maps(value: Any) -> Any:
    # Not deepcopy, after which a map that appears twice would be patched in both places.
    return {k: _copy_maps(v) for k, v in value.items()} if isinstance(value, dict) else value
