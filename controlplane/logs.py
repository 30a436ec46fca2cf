"""The text and JSON log formatters. In JSON, a call's `extra` values become fields."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

from celery import current_task
from django.http import HttpRequest
from django.utils.functional import LazyObject, empty

# `data` is Celery's, and repeats the message.
_NOT_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "request", "data"}
_CONTROL = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028\u2029]")


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:
        """Escape control characters, so that a user's text cannot forge another log entry."""
        return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], super().formatMessage(record))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {
            "time": moment.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "pid": record.process,
        }
        if current_task:
            entry["task"] = current_task.name
        if isinstance(request := getattr(record, "request", None), HttpRequest):
            entry |= _request_fields(request)
        entry |= {name: value for name, value in vars(record).items() if name not in _NOT_FIELDS}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def _request_fields(request: HttpRequest) -> dict[str, Any]:
    """Log fields for a request, without its query string, which may hold a sign-in code."""
    user = vars(request).get("user")
    if isinstance(user, LazyObject) and vars(user)["_wrapped"] is empty:
        user = None  # resolving it needs the database, which may be what failed
    fields = {
        "method": request.method,
        "path": request.path,
        "user": getattr(user, "username", None),
        "request_id": request.headers.get("X-Request-ID", "")[:128],
    }
    return {name: value for name, value in fields.items() if value}
