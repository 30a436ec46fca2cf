"""The health probes, and status/. A probe needs no token, so it says what is down but not why."""

from typing import Literal

import redis
from django.db import Error as DatabaseError
from django.http import JsonResponse
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.cluster import heartbeats
from controlplane.foundation.api import ApiView, Operation
from controlplane.foundation.api.problems import problem
from controlplane.foundation.errors import FieldError
from controlplane.foundation.replies import Reply, Time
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


class Healthy(Reply):
    status: Literal["ok"]


@method_decorator(never_cache, name="dispatch")
class Probe(ApiView):
    authentication_classes = permission_classes = throttle_classes = ()
    http_method_names = ["get", "head"]

    def check_query(self, method: str) -> None:
        """A prober may add parameters of its own."""


class Liveness(Probe):
    @Operation("getHealth", "Say that this process is alive", Healthy)
    def get(self, request: Request) -> JsonResponse:
        return JsonResponse(Healthy(status="ok").dump())


class Readiness(Probe):
    @Operation(
        "getReadiness",
        "Say whether a workload would be scheduled now",
        Healthy,
        description="If not, the 503 names the missing parts.",
    )
    def get(self, request: Request) -> JsonResponse:
        parts = [each.part for each in find_problems()]
        if not parts:
            return JsonResponse(Healthy(status="ok").dump())
        errors = [
            FieldError(part, _NOT_READY.get(part, "Not running, or cannot work.")) for part in parts
        ]
        return problem(503, f"Not ready: {', '.join(parts)}.", errors)


class MissingPart(Reply):
    part: str
    message: str
    since: Time | None


class Caller(Reply):
    name: str
    admin: bool


class Status(Reply):
    ready: bool
    problems: list[MissingPart]
    user: Caller


class StatusDetail(ApiView):
    @Operation("getStatus", "Say what is down, and whose token this is", Status)
    def get(self, request: Request) -> Response:
        problems = [MissingPart.of(each) for each in find_problems()]
        user = Caller(name=self.actor.username, admin=self.actor.is_admin)
        return Response(Status(ready=not problems, problems=problems, user=user))
