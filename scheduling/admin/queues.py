import hashlib
from collections import Counter
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.helpers import AdminForm
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.template.response import TemplateResponse

from controlplane.accounts.models import AuditEntry
from controlplane.foundation.errors import Conflict, Invalid, NotFound
from controlplane.foundation.kinds import Applied
from controlplane.foundation.schema import Json, read_envelope
from scheduling import queues
from scheduling.admin.base import AdminsOnly, actor_of
from scheduling.admin.queue_form import SECTIONS, QueueEditor
from scheduling.engine import DEFAULT_QUEUE
from scheduling.hardware import current_hardware
from scheduling.models import Queue
from scheduling.previews import QuotaOutlook, preview_quota
from scheduling.specs import QueueSpec

_ALWAYS_OPEN = 2  # sections; the others are folded unless they hold an error


def _figure(key: str, heading: str) -> Any:
    return admin.display(description=heading)(lambda queue: queue.status.get(key))


@admin.register(Queue)
class QueueAdmin(AdminsOnly):
    about = "A changed quota is saved only after a preview of what it does."
    list_display = [
        "name",
        _figure("quotaGpus", "Quota (GPUs)"),
        _figure("usedGpus", "Used"),
        _figure("borrowedGpus", "Borrowed"),
        _figure("shortfallGpus", "Shortfall"),
        _figure("pending", "Waiting"),
        "users",
    ]
    search_fields = ["name"]

    @admin.display(description="For")
    def users(self, queue: Queue) -> str:
        if queue.spec.get("open"):
            return "Everyone"
        return ", ".join(queue.spec.get("teams", [])) or "Admins"

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        is_default = obj is not None and obj.name == DEFAULT_QUEUE
        return self.has_module_permission(request) and not is_default

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        obstacles = filter(None, map(queues.why_undeletable, objs))
        return [f"Queue: {queue}" for queue in objs], {}, set(), list(obstacles)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        try:
            return super().delete_view(request, object_id, extra_context)
        except (Conflict, NotFound) as error:
            messages.error(request, str(error))
            return redirect("admin:scheduling_queue_changelist")

    def delete_model(self, request: HttpRequest, obj: Queue) -> None:
        queues.delete_queue(obj.name, actor=actor_of(request))

    def changeform_view(
        self,
        request: HttpRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: Any = None,
    ) -> HttpResponse:
        if not self.has_change_permission(request):
            raise PermissionDenied
        queue = self.get_object(request, object_id) if object_id else Queue()
        if queue is None:
            raise Http404("There is no such queue.")
        editor = QueueEditor(queue, request.POST if request.method == "POST" else None)
        outlook = None
        if editor.is_valid():
            try:
                outlook = _outlook_to_show(editor, asked="_preview" in request.POST)
                if outlook is None:
                    return self._saved(request, queue, _save(request, editor))
            except Invalid as error:
                for fault in error.errors:
                    editor.show(fault)
            except queues.StaleEdit:
                _warn_of_other_edit(editor)
            except (Conflict, NotFound) as error:
                editor.form.add_error(None, str(error))
        return self._page(request, editor, outlook)

    def _saved(self, request: HttpRequest, before: Queue, applied: Applied) -> HttpResponseRedirect:
        queue = Queue.objects.get(name=applied.object.metadata["name"])
        (self.log_change if before.pk else self.log_addition)(request, queue, "")
        messages.success(request, f"The queue {queue} was {applied.result}.")
        for warning in applied.warnings:
            messages.warning(request, warning)
        return redirect("admin:scheduling_queue_changelist")

    def _page(
        self, request: HttpRequest, editor: QueueEditor, outlook: QuotaOutlook | None
    ) -> HttpResponse:
        queue = editor.queue
        form: Any = editor.form  # AdminForm lays out any form, though it is typed for a ModelForm
        sections: Any = [
            (heading, {"fields": list(fields), "classes": ["collapse"] * (i >= _ALWAYS_OPEN)})
            for i, (heading, fields) in enumerate(SECTIONS.items())
        ]
        context = {
            **self.admin_site.each_context(request),
            "title": f"Queue: {queue}" if queue.pk else "Add queue",
            "opts": self.opts,
            "queue": queue,
            "editor": editor,
            "top": AdminForm(form, [(None, {"fields": ["name"]})], {}),
            "sections": AdminForm(form, sections, {}),
            "has_errors": editor.form.is_bound and _has_errors(editor),
            "is_default": queue.name == DEFAULT_QUEUE,
            "outlook": outlook,
            "cell_counts": _cell_counts(outlook.cells) if outlook else [],
            "suggestions": _suggestions(),
        }
        return TemplateResponse(request, "admin/scheduling/queue/edit.html", context)


def _outlook_to_show(editor: QueueEditor, *, asked: bool) -> QuotaOutlook | None:
    """A changed quota is saved only after the admin has seen what it does. Raises Invalid."""
    manifest = read_envelope(QueueSpec, editor.document())
    _require_unchanged(editor, editor.queue)
    quota = manifest.spec.quota
    digest = hashlib.sha256(repr(quota).encode()).hexdigest()
    seen = quota == editor.queue.settings.quota or digest == editor.form.cleaned_data["previewed"]
    if seen and not asked:
        return None
    outlook = preview_quota(manifest.name, manifest.spec)
    if outlook.problems:
        raise Invalid(outlook.problems)
    editor.resubmit_with(previewed=digest)
    return outlook


@transaction.atomic
def _save(request: HttpRequest, editor: QueueEditor) -> Applied:
    if editor.queue.pk is None:
        return queues.create_queue(editor.document(), actor=actor_of(request))
    queues.lock_quotas()
    _require_unchanged(editor, queues.find_queue(editor.queue.name))
    return queues.apply_queue(editor.document(), actor=actor_of(request))


def _require_unchanged(editor: QueueEditor, stored: Queue) -> None:
    if stored.pk:
        queues.require_version(stored, editor.form.cleaned_data["version"] or 0)


def _warn_of_other_edit(editor: QueueEditor) -> None:
    """Say who changed what. The admin then knows, and may save over it."""
    current = queues.find_queue(editor.queue.name)
    missed = max(current.version - (editor.form.cleaned_data["version"] or 0), 1)
    edits = AuditEntry.objects.filter(action="queue.update", target_uid=str(current.uid))
    latest = list(edits.order_by("-pk")[:missed])
    who = ", ".join(sorted({edit.actor or "Cellwright" for edit in latest})) or "Someone"
    what = ", ".join(sorted({key for edit in latest for key in edit.details["changes"]}))
    editor.form.add_error(
        None,
        f"{who} changed {what or 'this queue'} after you opened the page, and nothing of yours was "
        "saved. Open the queue again to start from their version, or save to replace it.",
    )
    editor.resubmit_with(version=current.version, previewed="")


def _has_errors(editor: QueueEditor) -> bool:
    return bool(editor.form.errors or any(editor.quota.errors) or any(editor.mounts.errors))


def _cell_counts(cells: list[Json]) -> list[Json]:
    keys = ("gpuModel", "level", "gpus", "zone", "pinned")
    counts = Counter(tuple(cell[key] for key in keys) for cell in cells)
    return [{**dict(zip(keys, kind, strict=True)), "count": n} for kind, n in counts.items()]


def _suggestions() -> dict[str, list[str]]:
    """By the id of the list that a quota field offers."""
    nodes = current_hardware().nodes.values()
    above = sorted({level for node in nodes for level, _ in node.topology})
    return {
        "gpu-models": sorted({pool.model for node in nodes for pool in node.gpus}),
        "levels": ["gpu", "pair", "half-node", "node", *above],
        "zones": sorted({node.zone for node in nodes if node.zone}),
        "cell-names": sorted({value for node in nodes for _, value in node.topology}),
    }
