"""The pages for signing in, by password or OIDC, and for changing a password."""

from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth import forms, views
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from controlplane.accounts import identities, login_throttling, users
from controlplane.accounts.addresses import client_address
from controlplane.accounts.pages import signed_in
from controlplane.foundation.errors import CellwrightError, Forbidden, Unavailable

_NEXT = "after_sign_in"


class SignInForm(forms.AuthenticationForm):
    retry_after = 0

    def clean(self) -> dict[str, Any]:
        if not settings.PASSWORD_SIGN_IN:
            raise Forbidden("Signing in with a password is turned off.")
        if self.errors or self.request is None:
            return self.cleaned_data
        try:
            with login_throttling.attempt(
                self.cleaned_data["username"], client_address(self.request)
            ):
                return super().clean()
        except login_throttling.TooManyFailedLogins as error:
            self.retry_after = error.seconds
            raise

    def confirm_login_allowed(self, user: Any) -> None:
        if not (user.is_active and user.is_local):
            raise self.get_invalid_login_error()


def _methods() -> dict[str, Any]:
    return {
        "provider": settings.OIDC_ISSUER and settings.OIDC_NAME,
        "passwords": settings.PASSWORD_SIGN_IN,
        "embedded": settings.SETTINGS_MODULE != "controlplane.production",
    }


class SignIn(views.LoginView):
    form_class = SignInForm
    template_name = "accounts/sign_in.html"
    http_method_names = ["get", "head", "post"]

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**kwargs, **_methods())

    def form_invalid(self, form: Any) -> HttpResponse:
        response = super().form_invalid(form)
        if form.retry_after:
            response.status_code, response["Retry-After"] = 429, form.retry_after
        return response


@login_not_required
def admin_sign_in(request: HttpRequest) -> HttpResponse:
    """Replaces the admin's login view, so that there is only one sign-in page."""
    if not request.user.is_authenticated:
        return views.redirect_to_login(request.GET.get("next") or reverse("admin:index"))
    if not request.user.is_staff:
        raise Forbidden("Only an admin may open the admin.")
    return redirect("admin:index")


@login_not_required
@never_cache
@require_GET
def oidc_start(request: HttpRequest) -> HttpResponse:
    """Redirect to the provider. It is a GET because our CSP forbids cross-site form targets."""
    oidc = _oidc()
    target = request.GET.get("next", "")
    is_ours = target.startswith("/") and url_has_allowed_host_and_scheme(target, None)
    try:
        response: HttpResponse = oidc.start(request)
    except CellwrightError as error:
        return _error_page(request, error)
    request.session[_NEXT] = target if is_ours else "/"
    return response


@login_not_required
@never_cache
@require_GET
def oidc_callback(request: HttpRequest) -> HttpResponse:
    try:
        user = identities.admit(_oidc().finish(request))
    except CellwrightError as error:
        return _error_page(request, error)
    target = request.session.pop(_NEXT, "/")
    auth.login(request, user)
    request.session.set_expiry(timezone.now() + settings.OIDC_SESSION_AGE)
    return redirect(target)


def _oidc() -> Any:
    if not settings.OIDC_ISSUER:
        raise Http404("No OpenID Connect provider is set up.")
    from controlplane.accounts import oidc  # slow to import, and most installations never need it

    return oidc


def _error_page(request: HttpRequest, error: CellwrightError) -> HttpResponse:
    status = 503 if isinstance(error, Unavailable) else 403
    return render(request, "accounts/refused.html", {"refusal": str(error)}, status=status)


class PasswordForm(forms.PasswordChangeForm):
    address = ""

    def clean_old_password(self) -> str:
        with login_throttling.attempt(self.user.get_username(), self.address):
            return super().clean_old_password()


def change_password(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    if not user.is_local:
        raise Forbidden("Your password is kept by the provider that you sign in through.")
    form = PasswordForm(user, request.POST if request.method == "POST" else None)
    form.address = client_address(request)
    if not form.is_valid():
        return render(request, "accounts/password.html", {"form": form})
    users.set_password(user, form.cleaned_data["new_password1"], actor=user)
    auth.update_session_auth_hash(request, user)
    messages.success(request, "Your password has been changed.")
    return redirect("/")
