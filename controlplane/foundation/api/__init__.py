"""What every API view shares. See docs/api.md for how it looks from outside."""

from controlplane.foundation.api.paging import PageQuery, each, slice_page
from controlplane.foundation.api.views import ApiView, DryRunQuery, applied_response

__all__ = ["ApiView", "DryRunQuery", "PageQuery", "applied_response", "each", "slice_page"]
