"""A delivery as a webhook's request or as an email. Users' text stays text in both."""

import base64
import hashlib
import hmac
import json
import re

from django.conf import settings
from django.core.mail import EmailMessage

from cellwright.common.durations import format_time
from controlplane.notifications.models import Delivery
from controlplane.notifications.spec import signing_key

_SLACK_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# Mattermost and others take a bare @channel for a mention.
_MENTION = re.compile(r"(?<![^\W_])@")
_LONGEST_SUBJECT = 200


def webhook_body(delivery: Delivery) -> bytes:
    """Slack reads `text` and passes over the rest, which is for programs."""
    said = "\n".join(filter(None, [_one_line(delivery.title), _one_line(delivery.message)]))
    text = _MENTION.sub("@\u200b", said.translate(_SLACK_ESCAPES))
    link = _link(delivery)
    body = {
        "text": "\n".join(filter(None, [text, link])),
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "type": delivery.event,
        "timestamp": format_time(delivery.created_at),
        "data": {**delivery.data, "message": delivery.message, "url": link},
    }
    return json.dumps(body).encode()


def webhook_headers(delivery: Delivery, body: bytes, secret: str, now: int) -> dict[str, str]:
    """Those of Standard Webhooks. The id is the same in every attempt."""
    headers = {
        "content-type": "application/json",
        "user-agent": "cellwright",
        "webhook-id": str(delivery.uid),
        "webhook-timestamp": str(now),
    }
    if secret:
        signed = f"{delivery.uid}.{now}.".encode() + body
        digest = hmac.digest(signing_key(secret), signed, hashlib.sha256)
        headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
    return headers


def email(delivery: Delivery) -> EmailMessage:
    # A mail reader would decode =?...?= into whatever its writer liked.
    subject = _one_line(delivery.title).replace("=?", "= ?")[:_LONGEST_SUBJECT]
    paragraphs = [f"{delivery.title}.", delivery.message, _link(delivery)]
    return EmailMessage(
        f"[Cellwright] {subject}",
        "\n\n".join(filter(None, paragraphs)) + "\n",
        settings.EMAIL_FROM,
        [delivery.recipient],
        headers={
            "Message-ID": f"<{delivery.uid}@cellwright.invalid>",
            "Auto-Submitted": "auto-generated",
            "X-Cellwright-Event": delivery.event,
        },
    )


def _link(delivery: Delivery) -> str | None:
    return settings.PUBLIC_URL + delivery.path if settings.PUBLIC_URL and delivery.path else None


def _one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
