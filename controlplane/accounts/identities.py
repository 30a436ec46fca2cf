"""Maps OIDC claims to a user. Users are matched by subject only, never by name or email."""

import re
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.utils import timezone

from cellwright.common.text import is_storable, storable
from controlplane.accounts import audit, groups, users
from controlplane.accounts.models import User
from controlplane.foundation.errors import Forbidden
from controlplane.foundation.schema import Json


def claim(claims: Json, name: str) -> Any:
    """Look up a claim by its exact name, or else as a dotted path such as realm_access.roles."""
    if name in claims:
        return claims[name]
    first, _, rest = name.partition(".")
    return claim(claims[first], rest) if isinstance(claims.get(first), dict) else None


def admit(claims: Json) -> User:
    """Return the user, created on first sign-in. Their claims are stored even if refused."""
    subject, member_of = str(claims["sub"]), _groups(claims)
    if not (0 < len(subject) <= 255 and is_storable(subject)):
        raise Forbidden("The provider's subject is not 1 to 255 characters of text.")
    entitled = {*settings.OIDC_ALLOWED_GROUPS, *settings.OIDC_ADMIN_GROUPS}
    is_allowed = not settings.OIDC_ALLOWED_GROUPS or not entitled.isdisjoint(member_of)
    with transaction.atomic():
        known = User.objects.filter(oidc_issuer=settings.OIDC_ISSUER.rstrip("/"))
        user = known.select_for_update(no_key=True).filter(oidc_subject=subject).first()
        if user is None and is_allowed:
            user = users.create_user(_free_name(claims), actor=None, subject=subject)
        if user:
            _update(user, claims, member_of if is_allowed else [], is_allowed)
    if user and is_allowed and user.is_active:
        return user
    audit.record(None, "user.sign-in-failed", user, method="oidc", oidcSubject=subject)
    if is_allowed:
        raise Forbidden("Your account has been deactivated.")
    raise Forbidden("You are in none of the groups that may use Cellwright.")


def _update(user: User, claims: Json, member_of: list[str], is_allowed: bool) -> None:
    wanted: Json = {"email": _verified_email(claims) or user.email}
    if settings.OIDC_ADMIN_GROUPS:
        wanted["is_superuser"] = any(group in member_of for group in settings.OIDC_ADMIN_GROUPS)
    users.update_user(user, wanted, actor=None)
    user.oidc_groups, user.vouched_at = member_of, timezone.now() if is_allowed else None
    user.save(update_fields=["oidc_groups", "vouched_at"])
    groups.sync_user(user)
    if not is_allowed:
        users.end_sign_ins(user)


def _groups(claims: Json) -> list[str]:
    found = claim(claims, settings.OIDC_GROUPS_CLAIM)
    names = found if isinstance(found, list | dict) else [found]
    return sorted({storable(name) for name in names if isinstance(name, str)})


def _verified_email(claims: Json) -> str:
    email = str(claims.get("email", ""))
    try:
        validate_email(email)
    except ValidationError:
        return ""
    return email if claims.get("email_verified") in (True, "true") and len(email) <= 254 else ""


def _free_name(claims: Json) -> str:
    key = settings.OIDC_USERNAME_CLAIM
    written = (key != "email" and claim(claims, key)) or _verified_email(claims) or claims["sub"]
    name = re.sub(r"[^\w.@+-]+", "-", User.normalize_username(str(written)))[:150]
    if User.objects.filter(username__iexact=name).exists():
        raise Forbidden(
            f"There is already a user {name}, which is not linked to this sign-in. If it is "
            f"yours, an admin can link it by setting its OIDC subject to {claims['sub']}"
        )
    return name
