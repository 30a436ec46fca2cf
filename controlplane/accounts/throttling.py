"""The limit on requests a minute, counted in Redis so that all web processes share it."""

import logging
import time
from typing import TYPE_CHECKING, cast

import redis
from django.conf import settings
from rest_framework.exceptions import Throttled
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from controlplane.foundation.wakeups import redis_client

if TYPE_CHECKING:  # that module imports this one, through the settings
    from rest_framework.views import APIView

logger = logging.getLogger(__name__)

_WINDOW_SECONDS = 60
_PAUSE_SECONDS = 5
_COUNT = f"""
redis.call('SET', KEYS[1], 0, 'NX', 'EX', {_WINDOW_SECONDS})
return {{redis.call('INCR', KEYS[1]), redis.call('TTL', KEYS[1])}}
"""


class RequestLimit(BaseThrottle):
    # After a failure Redis is left alone for a while, so that requests do not each wait for it.
    paused_until = 0.0

    def allow_request(self, request: Request, view: "APIView") -> bool:
        if time.monotonic() < RequestLimit.paused_until:
            return True
        key = f"cellwright:requests:{getattr(request.auth or request.user, 'uid', '')}"
        try:
            count, seconds_left = cast(list[int], redis_client().eval(_COUNT, 1, key))
        except redis.RedisError as error:
            logger.warning("Redis is unreachable, so requests are not limited: %s", error)
            RequestLimit.paused_until = time.monotonic() + _PAUSE_SECONDS
            return True
        if count > settings.REQUESTS_A_MINUTE:
            limit = f"{settings.REQUESTS_A_MINUTE:,} requests a minute"
            raise Throttled(max(seconds_left, 1), f"Over the rate limit of {limit} a token.")
        return True
