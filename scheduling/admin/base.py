from typing import Any

from django.http import HttpRequest

from controlplane.accounts.admin_base import BaseAdmin, ReadOnlyAdmin
from controlplane.accounts.models import User


def actor_of(request: HttpRequest) -> User:
    assert isinstance(request.user, User)  # the admin site lets nobody else this far
    return request.user


class AdminsOnly(BaseAdmin):
    """The services know only admins, so Django's finer permissions would promise too much."""

    actions = None  # the bulk delete would go round the services

    def has_module_permission(self, request: HttpRequest) -> bool:
        return getattr(request.user, "is_admin", False)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_module_permission(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.has_module_permission(request)

    has_change_permission = has_delete_permission = has_view_permission


class ReadOnly(ReadOnlyAdmin, AdminsOnly):
    """Records that only admins see, and nobody changes."""
