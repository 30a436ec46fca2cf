"""Authenticates API requests, and checks their tokens' scopes."""

from typing import TYPE_CHECKING, Any

from django.contrib import auth
from django.http import HttpRequest
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from controlplane.accounts import tokens
from controlplane.accounts.models import Scope, Token, User
from controlplane.foundation.errors import Forbidden

if TYPE_CHECKING:  # that module imports this one, through the settings
    from rest_framework.views import APIView

_HOW = "Send the header 'Authorization: Bearer <token>'."


class BearerToken(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        scheme, _, secret = request.headers.get("Authorization", "").strip().partition(" ")
        if not scheme:
            return None
        if scheme.lower() != "bearer":
            raise AuthenticationFailed(_HOW)
        token = tokens.find_token(secret.strip())
        if token is None:
            raise AuthenticationFailed("This token is not known.")
        if refusal := tokens.why_refused(token):
            raise AuthenticationFailed(refusal)
        user = token.user
        tokens.note_use(token)
        user.token = token
        # Every token can read all that its user can, but writing as an admin needs the scope.
        is_change = request.method not in SAFE_METHODS
        user.admin_rights_withheld = is_change and token.scope != Scope.ADMIN
        return user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class ReadOnlySession(BaseAuthentication):
    """Lets a signed-in browser follow links into the API. It changes nothing, so needs no CSRF."""

    def authenticate(self, request: Request) -> tuple[Any, None] | None:
        user = request._request.user
        return (user, None) if request.method in SAFE_METHODS and user.is_active else None


class WithinScope(BasePermission):
    def has_permission(self, request: Request, view: "APIView") -> bool:
        if not request.user.is_authenticated:
            raise NotAuthenticated(f"This needs a token. {_HOW}")
        is_read_only = isinstance(request.auth, Token) and request.auth.scope == Scope.READ
        if is_read_only and request.method not in SAFE_METHODS:
            raise Forbidden("This token has only the read scope.")
        return True


def current_user(request: Request) -> User | None:
    """Authenticate again, so that a long-running response notices revoked credentials."""
    if isinstance(request.auth, Token):
        token = Token.objects.select_related("user").filter(pk=request.auth.pk).first()
        return token.user if token and not tokens.why_refused(token) else None
    again = HttpRequest()
    again.session = type(request.session)(request.session.session_key)
    user = auth.get_user(again)
    return user if isinstance(user, User) else None
