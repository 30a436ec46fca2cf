"""Optimistic locking for the admin's forms."""

import hashlib
import json
from typing import Any

from django import forms


class OptimisticLockForm(forms.ModelForm[Any]):
    """Refuses to overwrite a change made since the page was opened. List `seen` in its fields."""

    seen = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["seen"] = self.revision(self.instance)

    def state(self, row: Any) -> object:
        """All that the page can change, as JSON values."""
        raise NotImplementedError

    def revision(self, row: Any) -> str:
        return hashlib.sha256(json.dumps(self.state(row), sort_keys=True).encode()).hexdigest()

    def lock(self) -> Any:
        """The row as it is now, or None. The admin's transaction keeps the lock until the save."""
        return type(self.instance).objects.select_for_update().filter(pk=self.instance.pk).first()

    def report_conflict(self, stored: Any) -> None:
        self.add_error(
            None,
            "Someone else has changed this since you opened it, and nothing of yours was "
            "saved. Open it again to start from their version.",
        )

    def clean(self) -> dict[str, Any]:
        super().clean()
        stored = self.lock()
        if self.instance.pk and stored is None:
            self.add_error(None, "Someone else has deleted this since you opened it.")
        elif stored and self.revision(stored) != self.cleaned_data.get("seen"):
            self.report_conflict(stored)
        return self.cleaned_data
