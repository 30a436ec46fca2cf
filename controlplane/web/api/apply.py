"""apply/, which takes and returns objects of every app's kinds."""

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from certification.definition_objects import CertificationCategory, CertificationPolicy, LogProfile
from certification.web.objects import Certification, WorkloadRun
from controlplane.accounts.objects import Team
from controlplane.cluster.objects import Settings
from controlplane.foundation.api import ApiView, DryRunQuery, Operation
from controlplane.foundation.kinds import Result
from controlplane.foundation.replies import Rendered, Reply
from controlplane.notifications.objects import NotificationChannel
from controlplane.web.applying import apply_documents
from scheduling.hived.objects import HivedConfig
from scheduling.objects import PriorityClass, Queue
from workloads.objects import EXAMPLE, AppliedConfigMap, AppliedService, Workload
from workloads.profiles.objects import ResourceProfile

AnyObject = (
    Certification
    | CertificationCategory
    | CertificationPolicy
    | HivedConfig
    | LogProfile
    | NotificationChannel
    | PriorityClass
    | Queue
    | ResourceProfile
    | Settings
    | Team
    | Workload
    | WorkloadRun
)


class Applied(Reply):
    result: Result
    warnings: list[str]
    object: AnyObject | AppliedService | AppliedConfigMap = Field(discriminator="kind")
    rendered: Rendered = None


class AppliedList(Reply):
    items: list[Applied]


class Apply(ApiView):
    @Operation(
        "apply",
        "Create or update objects of any kinds",
        AppliedList,
        query=DryRunQuery,
        body=AnyObject,
        example=EXAMPLE,
        statuses=(200, 201),
        description="All documents are stored, or none. Send one, a list, several YAML documents, "
        "or upload files as `multipart/form-data`. The status is 201 if anything was created.",
    )
    def post(self, request: Request) -> Response:
        dry_run = self.dry_run
        items = [
            Applied.of(each, rendered=(each.rendered or []) if dry_run else None)
            for each in apply_documents(self.documents(), actor=self.actor, dry_run=dry_run)
        ]
        created = not dry_run and any(item.result is Result.CREATED for item in items)
        return Response(AppliedList(items=items), 201 if created else 200)
