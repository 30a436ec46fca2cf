from typing import Any

from django import forms

from certification.definitions import current_catalog
from certification.spec.category import Shape
from certification.spec.options import Scale
from controlplane.foundation.schema import Json

_SCALES = [
    (Scale.FULL.value, "All nodes together"),
    (Scale.DIAGNOSE.value, "Diagnose: find the faulty nodes and links"),
    (Scale.RACK.value, "Rack by rack"),
    (Scale.NODE.value, "Each node alone"),
]


class CertificationForm(forms.Form):
    categories = forms.MultipleChoiceField(widget=forms.CheckboxSelectMultiple)
    nodes = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text="Names, with spaces or commas between. Empty means every GPU node.",
    )
    scale = forms.ChoiceField(choices=_SCALES, help_text="For tests that span nodes.")
    bandwidth = forms.FloatField(
        label="Least bus bandwidth (GB/s)",
        required=False,
        min_value=0,
        help_text="Without it, bandwidth is measured but not judged.",
    )
    evict = forms.BooleanField(label="Also evict work that is within its quota", required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.catalog = current_catalog().categories
        choices = [(key, each.description) for key, each in self.catalog.items()]
        self.fields["categories"].choices = choices  # type: ignore[attr-defined]

    def document(self) -> Json:
        data = self.cleaned_data
        chosen = [self.catalog[key] for key in data["categories"]]
        spec: Json = {"categories": [{"domain": c.domain, "variant": c.variant} for c in chosen]}
        if nodes := data["nodes"].replace(",", " ").split():
            spec["target"] = {"nodeNames": nodes}
        if data["scale"] != Scale.FULL and any(c.shape is Shape.COLLECTIVE for c in chosen):
            spec["testScale"] = data["scale"]
        if data["bandwidth"] is not None:
            spec["thresholds"] = {"busBandwidthGBps": f"value >= {data['bandwidth']:g}"}
        if data["evict"]:
            spec["evict"] = "All"
        return {"metadata": {"generateName": "certify-"}, "spec": spec}
