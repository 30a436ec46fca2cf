"""A queue as form fields. They only carry values: QueueSpec judges them, as it does for the API."""

from copy import deepcopy
from typing import Any

from django import forms
from django.http import QueryDict

from controlplane.accounts.models import Team
from controlplane.cluster.settings_spec import Aggregation, IdlePolicy
from controlplane.foundation.errors import FieldError
from controlplane.foundation.schema import Json
from scheduling.engine import DEFAULT_QUEUE
from scheduling.models import Queue

# Of 7 fields each, and Django refuses a form with more than 1,000.
_MOST_QUOTA_LINES = 100


class NamesField(forms.Field):
    """A list, typed with commas or spaces between its names."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return (value or "").replace(",", " ").split()

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.to_python(data) != (initial or []))


def _text(label: str, help_text: str = "") -> forms.Field:
    return forms.CharField(label=label, help_text=help_text, required=False)


def _names(label: str, help_text: str) -> forms.Field:
    return NamesField(label=label, help_text=help_text, required=False)


def _number(label: str, help_text: str = "") -> forms.Field:
    return forms.IntegerField(label=label, help_text=help_text, required=False)


def _switch(label: str, help_text: str = "") -> forms.Field:
    return forms.BooleanField(label=label, help_text=help_text, required=False)


def _choice(label: str, choices: dict[str, str]) -> forms.Field:
    options = {"": "As the cluster's settings", **choices}
    return forms.ChoiceField(label=label, choices=options, required=False)


def _teams() -> list[tuple[str, str]]:
    return list(Team.objects.values_list("name", "name"))


# By heading, then by the field's path in the spec.
SECTIONS: dict[str, dict[str, forms.Field]] = {
    "Who and where": {
        "description": _text("Description"),
        "teams": forms.MultipleChoiceField(
            label="Teams",
            help_text="Their members may submit. Teams are made under Accounts.",
            choices=_teams,
            widget=forms.CheckboxSelectMultiple,
            required=False,
        ),
        "open": _switch("Open", "Everyone who is signed in may submit."),
        "namespaces": _names(
            "Namespaces", "Empty: the queue's name if it has teams, else default."
        ),
    },
    "Scheduling": {
        "borrow": _switch("Borrow", "Jobs use spare GPUs beyond the quota, unless they opt out."),
        "weight": forms.FloatField(label="Weight", help_text="Its share of the spare GPUs."),
        "maxPriority": _number("Top priority", "From -1 to 1000."),
        "minRunTime": _text("Minimum run time", "Safe from its own higher priorities; like 10m."),
        "starvationTimeout": _text("Starvation time-out", "Empty: as the cluster's settings."),
        "strictOrder": _switch("Strict order", "Nothing passes a workload that waits."),
        "lazyPreemption": _switch("Lazy preemption", "A lower priority turns borrower if it can."),
        "hold": _switch("Hold", "Nothing new starts; what runs goes on."),
    },
    "Caps, borrowed work included": {
        "limits.gpus": _number("GPUs"),
        "limits.cpu": _text("CPU", "Like 512."),
        "limits.memory": _text("Memory", "Like 4Ti."),
    },
    "Idle GPUs": {
        "idle.enabled": _choice("Take them back", {"true": "Yes", "false": "No"}),
        "idle.threshold": _text("Threshold", "In percent."),
        "idle.gracePeriod": _text("Grace period", "Like 10m."),
        "idle.policy": _choice("Policy", {each: each for each in IdlePolicy}),
        "idle.aggregation": _choice("Across pods", {each: each for each in Aggregation}),
        "idle.ttl": _text("Keep its record for", "After the workload ends; like 24h."),
        "idle.allowOptOut": _switch("Workloads may opt out"),
        "idle.includeServices": _switch("Services too", "A loaded model server reads 0%."),
        "idle.reportOnly": _switch("Report only", "Record what would be stopped; stop nothing."),
    },
    "Defaults for its workloads": {
        "profile": _text("Resource profile"),
        "defaults.serviceAccount": _text("Service account"),
        "defaults.shmSize": _text("Size of /dev/shm", "Like 16Gi."),
        "defaults.terminationGracePeriod": _text("Termination grace", "Like 2m."),
    },
    "Beyond the baseline Pod Security level": {
        "allow.privileged": _switch("Privileged containers"),
        "allow.hostPath": _switch("Host paths"),
        "allow.hostNamespaces": _switch("Host namespaces"),
        "allow.nodeName": _switch("Naming a node"),
        "allow.resourceClaims": _switch("Resource claims", "No quota counts their devices."),
        "allow.capabilities": _names("Capabilities", "Such as IPC_LOCK, which RDMA needs."),
        "allow.podPriorityClasses": _names("Kubernetes priority classes", "For inline specs."),
        "allow.serviceAccounts": _names("Service accounts", "Those that workloads may name."),
    },
}
_FIELDS = {path: field for fields in SECTIONS.values() for path, field in fields.items()}


class QueueForm(forms.Form):
    name = forms.CharField(max_length=63)
    holds_rest = _switch("While it has no quota lines, hold the GPUs that no other queue does")
    version = forms.IntegerField(widget=forms.HiddenInput, required=False)
    previewed = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields.update(deepcopy(_FIELDS))


def _suggesting(label: str, list_id: str) -> forms.Field:
    widget = forms.TextInput({"list": list_id, "aria-label": label, "size": 14})
    return forms.CharField(label=label, widget=widget, required=False)


class QuotaLineForm(forms.Form):
    FORMS = {"gpus": "GPUs", "cells": "Cells of a level", "pinned": "One pinned cell"}

    model = _suggesting("GPU model", "gpu-models")
    form = forms.ChoiceField(
        label="Counted in",
        choices=FORMS,
        initial="gpus",
        widget=forms.Select({"aria-label": "Counted in"}),
    )
    count = forms.IntegerField(
        label="Count", required=False, widget=forms.NumberInput({"aria-label": "Count", "min": 0})
    )
    level = _suggesting("Level", "levels")
    pinned = _suggesting("Pinned node or rack", "cell-names")
    zone = _suggesting("Zone", "zones")

    @staticmethod
    def initial_from(line: Json) -> Json:
        form = next(form for form in QuotaLineForm.FORMS if form in line)
        cell = line.get("cells") or line.get("pinned") or {}
        return {
            "model": line.get("gpuModel"),
            "form": form,
            "count": line.get("gpus", cell.get("count")),
            "level": cell.get("level"),
            "pinned": cell.get("name"),
            "zone": line.get("zone"),
        }

    def clean(self) -> None:
        data = self.cleaned_data
        wanted = {"gpus": {"count"}, "cells": {"count", "level"}, "pinned": {"level", "pinned"}}
        if not (used := wanted.get(data.get("form", ""))):
            return
        kind = self.FORMS[data["form"]]
        for name in {"count", "level", "pinned"} - self.errors.keys():
            if (data[name] not in ("", None)) != (name in used):
                self.add_error(name, f"{'Needed' if name in used else 'Not used'} for “{kind}”.")

    def value(self) -> Json:
        data = self.cleaned_data
        amounts = {
            "gpus": data["count"],
            "cells": {"level": data["level"], "count": data["count"]},
            "pinned": {"level": data["level"], "name": data["pinned"]},
        }
        where = {"gpuModel": data["model"] or None, "zone": data["zone"] or None}
        return {**where, data["form"]: amounts[data["form"]]}


class MountForm(forms.Form):
    claimName = forms.CharField(label="Volume claim")
    mountPath = forms.CharField(label="Mounted at")
    subPath = _text("Sub-path")
    readOnly = _switch("Read only")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for field in self.fields.values():
            field.widget.attrs["aria-label"] = field.label

    def value(self) -> Json:
        return {name: self.cleaned_data[name] or None for name in self.base_fields}


class _Rows(forms.BaseFormSet):
    deletion_widget: Any = forms.CheckboxInput({"aria-label": "Remove this line"})

    def kept(self) -> list[Any]:
        filled = [row for row in self.forms if row.cleaned_data]
        return [row for row in filled if not row.cleaned_data["DELETE"]]


QuotaRows = forms.formset_factory(QuotaLineForm, _Rows, extra=2, can_delete=True, max_num=200)
MountRows = forms.formset_factory(MountForm, _Rows, extra=1, can_delete=True, max_num=200)


class QueueEditor:
    """The form and its two tables, as one Queue document."""

    def __init__(self, queue: Queue, data: QueryDict | None) -> None:
        self.queue = queue
        self._spec = spec = queue.settings.dump()
        self.form = QueueForm(data, initial=self._initial())
        self.form.fields["name"].disabled = queue.pk is not None
        stored = spec.get("quota", [])
        self.keeps_quota = len(stored) > _MOST_QUOTA_LINES
        lines = [] if self.keeps_quota else [QuotaLineForm.initial_from(line) for line in stored]
        self.quota: Any = QuotaRows(data, prefix="quota", initial=lines)
        if self.keeps_quota:
            self.quota.extra = 0
        self.mounts: Any = MountRows(data, prefix="mounts", initial=spec["defaults"]["mounts"])

    def is_valid(self) -> bool:
        return all([self.form.is_valid(), self.quota.is_valid(), self.mounts.is_valid()])

    def document(self) -> Json:
        """The stored queue, with the fields that were changed."""
        data, spec = self.form.cleaned_data, deepcopy(self._spec)
        for path in _FIELDS.keys() & self.form.changed_data:
            section, _, key = path.rpartition(".")
            target = spec.setdefault(section, {}) if section else spec
            target[key] = None if data[path] == "" else data[path]
        spec["defaults"]["mounts"] = [row.value() for row in self.mounts.kept()]
        if not self.keeps_quota:
            spec["quota"] = [row.value() for row in self.quota.kept()] or self._no_quota()
        metadata = {"labels": self.queue.labels, "annotations": self.queue.annotations}
        return {"metadata": {"name": data["name"], **metadata}, "spec": spec}

    def show(self, error: FieldError) -> None:
        """Put an error of the service beside the field that its path names."""
        path = error.path.removeprefix("spec.").removeprefix("metadata.")
        name, _, rest = path.partition("[")
        index, _, inner = rest.partition("].")
        rows = {"quota": self.quota, "defaults.mounts": self.mounts}.get(name)
        if rows and index and rows.forms:
            row = rows.kept()[int(index.rstrip("]"))]
            row.add_error(inner if inner in row.fields else None, error.message)
        else:
            self.form.add_error(name if name in self.form.fields else None, error.message)

    def resubmit_with(self, **hidden: object) -> None:
        """Change what hidden fields will send next time."""
        self.form.data = self.form.data.copy()  # type: ignore[attr-defined]
        for name, value in hidden.items():
            self.form.data[name] = str(value)

    def _no_quota(self) -> list[Json] | None:
        if self.queue.name == DEFAULT_QUEUE:
            return None if self.form.cleaned_data["holds_rest"] else []
        return [] if self._spec.get("quota") == [] else None

    def _initial(self) -> Json:
        spec = {"idle": {"allowOptOut": True}, **self._spec}
        initial = {"name": self.queue.name, "version": self.queue.version}
        for path in _FIELDS:
            section, _, key = path.rpartition(".")
            initial[path] = (spec[section] if section else spec).get(key)
        if initial["idle.enabled"] is not None:
            initial["idle.enabled"] = str(initial["idle.enabled"]).lower()
        return {**initial, "holds_rest": spec.get("quota") is None}
