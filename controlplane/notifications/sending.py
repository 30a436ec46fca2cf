"""One attempt to hand a delivery to its receiver. No database here."""

import asyncio
import os
import smtplib
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

import httpx
from django.conf import settings

from controlplane.foundation.errors import Unavailable
from controlplane.notifications import messages
from controlplane.notifications.mail_server import mail_server
from controlplane.notifications.models import Channel, Delivery

_LONGEST_RETRY_AFTER = 3600


@dataclass(frozen=True, slots=True)
class Failure:
    """`message` is stored and shown, so it holds neither the URL nor the receiver's reply."""

    message: str
    retry_after: timedelta = timedelta(0)
    only_this: bool = False  # the receiver may well take the next one


def send(delivery: Delivery, channel: Channel) -> Failure | None:
    if channel.webhook_url:
        return asyncio.run(_post(delivery, channel))
    return _mail(delivery)


async def _post(delivery: Delivery, channel: Channel) -> Failure | None:
    body, timeout = messages.webhook_body(delivery), settings.NOTIFICATION_TIMEOUT
    headers = messages.webhook_headers(delivery, body, channel.webhook_secret, int(time.time()))
    try:
        # One deadline for it all: a receiver that drips its reply never trips a read time-out.
        async with (
            httpx.AsyncClient(verify=_tls(), timeout=None) as client,
            asyncio.timeout(timeout),
            client.stream("POST", channel.webhook_url, content=body, headers=headers) as reply,
        ):
            return None if reply.is_success else _refusal(reply)
    except TimeoutError:
        return Failure(f"The receiver did not answer within {timeout:g} s.")
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        return Failure(f"The receiver cannot be reached: {_cause(error)}.")


def _refusal(reply: httpx.Response) -> Failure:
    status, asked = reply.status_code, reply.headers.get("retry-after", "")
    seconds = min(int(asked[:9]), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
    note = " Redirects are not followed; give the final URL." if 300 <= status < 400 else ""
    return Failure(
        f"The receiver answered {status}.{note}",
        timedelta(seconds=seconds),
        only_this=status in (400, 413, 422),
    )


def _mail(delivery: Delivery) -> Failure | None:
    try:
        server = mail_server()
    except Unavailable as error:
        return Failure(str(error))
    try:
        server.open()
        server.send_messages([messages.email(delivery)])
    except smtplib.SMTPRecipientsRefused as error:
        code, _ = next(iter(error.recipients.values()))
        return Failure(f"The mail server refused the address with {code}.", only_this=True)
    except smtplib.SMTPResponseException as error:
        return Failure(f"The mail server answered {error.smtp_code}.")
    except smtplib.SMTPNotSupportedError as error:
        return Failure(f"The mail server does not suit CELLWRIGHT_EMAIL_URL: {error}")
    except OSError as error:
        return Failure(f"The mail server cannot be reached: {_cause(error)}.")
    finally:
        with suppress(OSError):  # an error on closing does not undo the delivery
            server.close()
    return None


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _cause(error: BaseException) -> str:
    """The operating system's message for it, because a library's may quote the request."""
    inner: BaseException | None = error
    while inner:
        if isinstance(inner, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({inner.verify_message})"
        if isinstance(inner, ssl.SSLError):
            return f"TLS failed ({inner.reason})"
        if isinstance(inner, TimeoutError):
            return "it timed out"
        if isinstance(inner, OSError) and inner.errno:
            return os.strerror(inner.errno) if inner.errno > 0 else "its name is unknown"
        grouped = inner.exceptions[0] if isinstance(inner, BaseExceptionGroup) else None
        inner = grouped or inner.__cause__ or inner.__context__
    return type(error).__name__
