import re
from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from pydantic import BaseModel

from controlplane.foundation.admin_forms import UnchangedSinceOpened
from controlplane.foundation.errors import CellwrightError, FieldError
from controlplane.foundation.schema import Json
from controlplane.foundation.spec_forms.controls import Control
from controlplane.foundation.spec_forms.slots import Slot
from controlplane.foundation.spec_forms.tree import posted, shown


class SpecForm(UnchangedSinceOpened):
    """A row's spec as fields. `state` gives the stored spec, and `apply` calls its service."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        slot = Slot("", [self.schema()], "Spec", default={})
        data: Any = self.data
        self.root: Control = posted(slot, data) if self.is_bound else shown(slot, self.opening())

    def schema(self) -> type[BaseModel]:
        raise NotImplementedError

    def apply(self, actor: Any) -> list[str]:
        """Store `self.spec`, and return the service's warnings."""
        raise NotImplementedError

    def opening(self) -> object:
        """The spec that the page starts with."""
        return self.state(self.instance)

    @property
    def spec(self) -> Json:
        spec: Json = self.root.value if self.root.is_set else {}
        return spec

    def clean(self) -> dict[str, Any]:
        super().clean()
        if not (self.errors or self.root.has_errors):
            self._try_out()
        found = [(path, error) for path, control in self.root.walk() for error in control.errors]
        if found:
            raise forms.ValidationError([str(FieldError(*each)) for each in found])
        return self.cleaned_data

    def _try_out(self) -> None:
        try:
            with transaction.atomic():
                self.apply(actor=None)
                transaction.set_rollback(True)
        except CellwrightError as error:
            for fault in error.errors or [FieldError("", str(error))]:
                self._show(fault)

    def _show(self, fault: FieldError) -> None:
        """Put an error beside the innermost control that its path leads to."""
        if fault.path == "metadata.name" and "name" in self.fields:
            self.add_error("name", fault.message)
            return
        wanted, controls = fault.path.removeprefix("spec").lstrip("."), dict(self.root.walk())
        around = [path for path in controls if re.match(rf"{re.escape(path)}($|[.\[])", wanted)]
        path = max(around, key=len, default="")
        rest = wanted.removeprefix(path).lstrip(".")
        controls[path].errors.append(str(FieldError(rest, fault.message)))


class SpecAdmin(admin.ModelAdmin):
    """For a model whose `form` is a SpecForm."""

    change_form_template = "admin/spec/change_form.html"

    def save_model(self, request: Any, obj: Any, form: Any, change: bool) -> None:
        for warning in form.apply(actor=request.user):
            self.message_user(request, warning, "warning")
