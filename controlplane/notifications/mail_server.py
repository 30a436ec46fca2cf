"""The SMTP server that CELLWRIGHT_EMAIL_URL names."""

from urllib.parse import unquote, urlsplit

from django.conf import settings
from django.core.mail.backends.smtp import EmailBackend

from controlplane.foundation.errors import Unavailable

_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}


def mail_server() -> EmailBackend:
    """Not yet connected. Raises Unavailable if the variables do not name one."""
    if not (settings.EMAIL_URL and settings.EMAIL_FROM):
        raise Unavailable("No mail can go until CELLWRIGHT_EMAIL_URL and _EMAIL_FROM are set.")
    try:
        parts = urlsplit(settings.EMAIL_URL)
        port = parts.port or _PORTS[parts.scheme]
        usable = parts.scheme in _PORTS and parts.hostname
    except (ValueError, KeyError):
        usable = False
    if not usable:
        raise Unavailable("Write CELLWRIGHT_EMAIL_URL like smtp+tls://USER:PASSWORD@HOST:587.")
    return EmailBackend(
        host=parts.hostname,
        port=port,
        username=unquote(parts.username or ""),
        password=unquote(parts.password or ""),
        use_tls=parts.scheme == "smtp+tls",
        use_ssl=parts.scheme == "smtp+ssl",
        timeout=settings.NOTIFICATION_TIMEOUT,
    )
