from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.foundation.api import ApiView, DryRunQuery
from controlplane.foundation.kinds import Applied, Result
from controlplane.foundation.schema import Json
from controlplane.web.applying import apply_documents


class Apply(ApiView):
    queries = {"POST": DryRunQuery}

    def post(self, request: Request) -> Response:
        dry_run = self.query(DryRunQuery).dry_run
        results = apply_documents(self.documents(), actor=self.actor, dry_run=dry_run)
        created = not dry_run and any(applied.result is Result.CREATED for applied in results)
        items = [_item(applied, dry_run) for applied in results]
        return Response({"items": items}, 201 if created else 200)


def _item(applied: Applied, dry_run: bool) -> Json:
    item = {"result": applied.result, "warnings": applied.warnings, "object": applied.object}
    return {**item, "rendered": applied.rendered or []} if dry_run else item
