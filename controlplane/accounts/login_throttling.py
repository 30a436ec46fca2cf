"""Limits on wrong passwords. They are counted in the database, so they hold while Redis is down."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from ipaddress import ip_network

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.utils import timezone
from django.utils.crypto import salted_hmac

from controlplane.accounts import audit
from controlplane.accounts.models import AuditEntry, SignInFailure, User

WINDOW = timedelta(minutes=15)
MOST_FOR_ONE_ACCOUNT_AND_NETWORK = 5
MOST_FOR_ONE_ACCOUNT = 30
MOST_FROM_ONE_NETWORK = 100
_SALT = "accounts.guessing"  # of stored digests, so it must not follow the module's name


class TooManyFailedLogins(ValidationError):
    def __init__(self, wait: timedelta) -> None:
        self.seconds = max(math.ceil(wait.total_seconds()), 1)
        minutes = math.ceil(self.seconds / 60)
        super().__init__(f"Too many failed attempts. Try again in {minutes} min.", code="throttled")


@contextmanager
def attempt(username: str, address: str) -> Iterator[None]:
    """Check a password inside this, and raise ValidationError if it is wrong."""
    SignInFailure.objects.filter(at__lt=timezone.now() - WINDOW).delete()
    # People type their password into the wrong field, so the name is not kept.
    account = salted_hmac(_SALT, username.casefold(), algorithm="sha256").hexdigest()
    # Counted first and forgiven later, so that parallel guesses see each other.
    this = SignInFailure.objects.create(account=account, network=_network(address))
    if wait := _wait(this, username, address):
        this.delete()
        raise TooManyFailedLogins(wait)
    try:
        yield
    except ValidationError:
        user = User.objects.filter(username=username).first()
        audit.record(None, "user.sign-in-failed", user, method="password")
        raise
    SignInFailure.objects.filter(account=account, network=this.network).delete()


def _network(address: str) -> str:
    """An IPv6 client has a whole /64 to choose from."""
    return str(ip_network(f"{address}/64", strict=False)) if ":" in address else address


def _wait(this: SignInFailure, username: str, address: str) -> timedelta | None:
    same_account, same_network = Q(account=this.account), Q(network=this.network)
    limits = [
        (same_account & same_network, MOST_FOR_ONE_ACCOUNT_AND_NETWORK),
        (same_network, MOST_FROM_ONE_NETWORK),
    ]
    # So that strangers cannot lock someone out of the place where they always sign in.
    familiar = AuditEntry.objects.filter(actor=username, action="user.sign-in", address=address)
    if not familiar.exists():
        limits.append((same_account, MOST_FOR_ONE_ACCOUNT))
    others = SignInFailure.objects.exclude(pk=this.pk).order_by("-at").values_list("at", flat=True)
    reached = [at for which, most in limits for at in others.filter(which)[most - 1 : most]]
    return max(reached) + WINDOW - this.at if reached else None
