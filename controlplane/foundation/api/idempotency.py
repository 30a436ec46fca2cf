"""Idempotency-Key: a repeated POST gets the first reply, and does nothing."""

import hashlib
import json
from collections.abc import Callable, Collection
from datetime import timedelta

from django.db import transaction
from django.http import HttpResponseBase
from django.utils import timezone
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.encoders import JSONEncoder

from controlplane.foundation.api.bodies import Files
from controlplane.foundation.api.problems import problem
from controlplane.foundation.errors import Invalid
from controlplane.foundation.models import StoredReply

HEADER = "Idempotency-Key"
KEPT_FOR = timedelta(hours=24)


def run_once(
    request: Request, body: Files, handle: Callable[[], HttpResponseBase], secrets: Collection[str]
) -> HttpResponseBase:
    """The key and the request's own writes commit together, so a crash leaves neither.

    A parallel repeat waits at the key's unique index, and then finds the reply. A failure is not
    kept, so the same key serves for another try.
    """
    key = request.headers[HEADER]
    if not (0 < len(key) <= 255 and key.isprintable()):
        raise Invalid.at(HEADER, "Must be 1 to 255 printable characters.")
    fingerprint = _fingerprint(request, body)
    StoredReply.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()
    with transaction.atomic():
        stored, is_new = StoredReply.objects.get_or_create(
            user_id=request.user.pk, key=key, defaults={"fingerprint": fingerprint}
        )
        if not is_new:
            return _replay(stored, fingerprint)
        response = handle()
        if not isinstance(response, Response) or response.status_code >= 400:
            stored.delete()
            return response
        kept = {**response.data, **dict.fromkeys(secrets)} if secrets else response.data
        stored.status, stored.body = response.status_code, json.dumps(kept, cls=JSONEncoder)
        stored.save(update_fields=["status", "body"])
        return response


def _fingerprint(request: Request, body: Files) -> str:
    digest = hashlib.sha256(request.get_full_path().encode())
    for _, content in body:
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()


def _replay(stored: StoredReply, fingerprint: str) -> HttpResponseBase:
    if stored.fingerprint != fingerprint:
        return problem(409, f"This {HEADER} was already used for another request.")
    return Response(json.loads(stored.body), stored.status, headers={"Idempotent-Replayed": "true"})
