"""The probes. They need no token, so they name what is down and leave the cause to `status/`."""

import redis
from django.contrib.auth.decorators import login_not_required
from django.db import Error as DatabaseError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from rest_framework.request import Request
from rest_framework.response import Response

from cellwright.common.durations import format_time
from controlplane.cluster import heartbeats
from controlplane.foundation.api import ApiView
from controlplane.foundation.api.problems import problem
from controlplane.foundation.errors import FieldError
from controlplane.foundation.wakeups import redis_client

_NOT_READY = {
    "database": "Does not answer.",
    "inventory": "The cluster has not been listed yet.",
    "redis": "Does not answer.",
    "watcher": "Not running, or cannot reach the Kubernetes cluster.",
}


def find_problems() -> list[heartbeats.Problem]:
    """Why a workload submitted now would not be scheduled."""
    try:
        found = heartbeats.problems()
        if not heartbeats.inventory_ready():
            found.append(heartbeats.Problem("inventory", "The cluster is not listed yet.", None))
    except DatabaseError:
        found = [heartbeats.Problem("database", "The database does not answer.", None)]
    try:
        redis_client().ping()
    except redis.RedisError:
        found.insert(0, heartbeats.Problem("redis", "Redis does not answer.", None))
    return found


@login_not_required
@require_safe
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


@login_not_required
@require_safe
@never_cache
def readyz(request: HttpRequest) -> JsonResponse:
    parts = [each.part for each in find_problems()]
    if not parts:
        return JsonResponse({"status": "ok"})
    errors = [
        FieldError(part, _NOT_READY.get(part, "Not running, or cannot work.")) for part in parts
    ]
    return problem(503, f"Not ready: {', '.join(parts)}.", errors)


class Status(ApiView):
    def get(self, request: Request) -> Response:
        problems = [
            {"part": each.part, "message": each.message, "since": format_time(each.since)}
            for each in find_problems()
        ]
        user = {"name": self.actor.username, "admin": self.actor.is_admin}
        return Response({"ready": not problems, "problems": problems, "user": user})
