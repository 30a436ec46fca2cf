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

from controlplane.foundation.api.bodies import Files
from controlplane.foundation.api.problems import problem
from controlplane.foundation.errors import Invalid
from controlplane.foundation.models import StoredReply

HEADER = "Idempotency-Key"
KEPT_FOR = timedelta(hours=24)


def run_once(
    request: Request, body: Files, handle: Callable[[], HttpResponseBase], secrets: Collection[str]
) -> HttpResponseBase:
    """Call `handle` and store its reply, or replay the reply that is stored under the key.

    The key commits with the request's own writes, so a crash leaves neither. A concurrent repeat
    waits on the key's unique index and then finds the reply. A failure is not stored, so its key
    can be used again. The reply's `secrets` keys are stored as null.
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
        kept = response.data.dump() | dict.fromkeys(secrets)
        stored.status, stored.body = response.status_code, json.dumps(kept)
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
