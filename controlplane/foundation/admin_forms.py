"""For admin forms whose rows have no version number."""

import hashlib
import json
from typing import Any

from django import forms


class UnchangedSinceOpened(forms.ModelForm[Any]):
    """Refuses to save over a change made after the page was opened. Lay out its field `seen`."""

    seen = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["seen"] = self._digest(self.instance)

    def state(self, row: Any) -> object:
        """All that the page can change, as JSON values."""
        raise NotImplementedError

    def _digest(self, row: Any) -> str:
        return hashlib.sha256(json.dumps(self.state(row), sort_keys=True).encode()).hexdigest()

    def clean(self) -> dict[str, Any]:
        super().clean()
        if self.instance.pk:
            # The admin's transaction holds this lock until the save.
            rows = type(self.instance).objects.select_for_update()
            stored = rows.filter(pk=self.instance.pk).first()
            if stored is None or self._digest(stored) != self.cleaned_data.get("seen"):
                raise forms.ValidationError(
                    "Someone else has changed this since you opened it, and nothing of yours was "
                    "saved. Open it again to start from their version."
                )
        return self.cleaned_data
