from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from controlplane.foundation.errors import Invalid
from controlplane.foundation.schema import Json, read_envelope
from scheduling.admin.base import AdminsOnly, actor_of
from scheduling.models import PriorityClass
from scheduling.priorities import apply_priority_class, delete_priority_class
from scheduling.specs import PriorityClassSpec


class PriorityClassForm(forms.ModelForm):
    seen_version = forms.IntegerField(widget=forms.HiddenInput, required=False)

    class Meta:
        model = PriorityClass
        fields = ["name", "value", "description"]
        help_texts = {
            "value": "0 to 1000, or -1 for spare GPUs only. Submitted workloads keep theirs."
        }
        widgets = {"description": forms.Textarea({"rows": 2})}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["seen_version"] = self.instance.version

    def document(self) -> Json:
        data = self.cleaned_data
        spec = {"value": data["value"], "description": data["description"]}
        if "value" not in self.changed_data:
            spec["kueueValue"] = self.instance.kueue_value
        return {
            "metadata": {"name": data.get("name", self.instance.name)},
            "spec": spec,
        }

    def clean(self) -> None:
        if self.errors:
            return
        # The admin's transaction holds this lock until the save.
        stored = PriorityClass.objects.select_for_update().filter(pk=self.instance.pk).first()
        if stored and stored.version != self.cleaned_data["seen_version"]:
            raise forms.ValidationError(
                f"Someone else has changed this class since you opened it; its value is now "
                f"{stored.value}. Reload the page to edit it."
            )
        try:
            read_envelope(PriorityClassSpec, self.document())
        except Invalid as error:
            for fault in error.errors:
                self.add_error(fault.path.rpartition(".")[2], fault.message)


@admin.register(PriorityClass)
class PriorityClassAdmin(AdminsOnly):
    about = "Names for priorities, which a workload may give in place of a number."
    form = PriorityClassForm
    fields = ["name", "value", "description", "seen_version"]
    list_display = ["name", "value", "description"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["name"] if obj else []

    def save_model(self, request: HttpRequest, obj: PriorityClass, form: Any, change: bool) -> None:
        apply_priority_class(form.document(), actor=actor_of(request))
        obj.pk = PriorityClass.objects.get(name=obj.name).pk

    def delete_model(self, request: HttpRequest, obj: PriorityClass) -> None:
        delete_priority_class(obj.name, actor=actor_of(request))
