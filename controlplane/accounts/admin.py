"""Users, teams, tokens and the audit log. Every change goes through the API's services."""

from typing import Any, ClassVar

from django import forms
from django.contrib import admin, messages
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import AdminPasswordChangeForm, UserChangeForm, UsernameField
from django.contrib.auth.models import Group
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponseRedirect
from django.utils import timezone

from controlplane.accounts import teams, tokens, users
from controlplane.accounts.admin_base import BaseAdmin, ReadOnlyAdmin
from controlplane.accounts.models import AuditEntry, Membership, Team, Token, User
from controlplane.accounts.objects import ROLE_KEYS, team_object
from controlplane.accounts.pages import refusals_shown, signed_in
from controlplane.foundation.admin_forms import OptimisticLockForm
from controlplane.foundation.admin_values import column
from controlplane.foundation.errors import Invalid
from controlplane.foundation.schema import Metadata, validate

_GROUP_FIELDS = {key: f"groups_of_{key}" for key in ROLE_KEYS.values()}
_LAST_SIGN_IN = column("last_login", "Last sign-in")
_VOUCHED = column("vouched_at", "Last vouched for")

admin.site.unregister(Group)  # rights come from teams


class ThroughServices(BaseAdmin):
    """Saves through the services. A refusal rolls the save back, and is shown on the page."""

    actions = None  # the bulk delete would bypass the services

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        with refusals_shown(request):
            return super().changeform_view(request, *args, **kwargs)
        return HttpResponseRedirect(request.get_full_path())

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        with refusals_shown(request):
            return super().delete_view(request, *args, **kwargs)
        return HttpResponseRedirect(request.get_full_path())

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        rows = []
        for formset in formsets:
            formset.save(commit=False)  # only records the changes, for the admin's history
            kept = [each for each in formset.forms if each not in formset.deleted_forms]
            rows += [each.instance for each in kept if each.cleaned_data]
        self.save_roles(request, form, rows)

    def save_roles(self, request: HttpRequest, form: Any, rows: list[Membership]) -> None:
        raise NotImplementedError


class MembershipInline(admin.TabularInline[Membership, Any]):
    model = Membership
    verbose_name = "role"
    verbose_name_plural = "roles given by name"
    autocomplete_fields = ["user", "team"]
    extra = 1

    def get_queryset(self, request: HttpRequest) -> QuerySet[Membership]:
        return Membership.objects.listed().select_related("team", "user")


class UserForm(OptimisticLockForm, UserChangeForm):
    class Meta:
        field_classes = {"username": UsernameField}
        labels = {"is_superuser": "Admin"}
        help_texts = {
            "is_active": "Deactivating ends every sign-in, and revokes every token for good.",
            "is_superuser": "An admin may do everything, in every team.",
            "oidc_subject": "Who the user is to the provider. With one, no password works.",
        }

    def state(self, row: User) -> object:
        roles = dict(row.memberships.values_list("team__name", "role"))
        return [[getattr(row, field) for field in users.EDITABLE], roles]


class PasswordForm(AdminPasswordChangeForm):
    def save(self, commit: bool = True) -> Any:
        user: Any = self.user
        users.set_password(user, _chosen_password(self), actor=user.edited_by)
        return user


@admin.register(User)
class UserAdmin(ThroughServices, auth_admin.UserAdmin[User]):
    form = UserForm
    change_password_form = PasswordForm
    about = "Users are deactivated, and never deleted. Their rights come from their teams."
    fieldsets: ClassVar[Any] = [
        (None, {"fields": ["username", "password", "first_name", "last_name", "email", "seen"]}),
        ("Access", {"fields": ["is_active", "is_superuser", "service_team", _LAST_SIGN_IN]}),
        ("Single sign-on", {"fields": ["oidc_subject", "oidc_groups", _VOUCHED]}),
    ]
    readonly_fields = ["service_team", _LAST_SIGN_IN, "oidc_groups", _VOUCHED]
    list_display = ["username", "email", "is_superuser", "is_active", "service_team", "last_login"]
    list_filter = ["is_superuser", "is_active", "teams"]
    list_select_related = ["service_team"]
    inlines = [MembershipInline]

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        own = ["is_active", "is_superuser"] if obj == request.user else []
        return [*self.readonly_fields, *own]

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        actor = signed_in(request)
        if change:
            wanted = {field: getattr(obj, field) for field in users.EDITABLE}
            users.update_user(obj, wanted, actor=actor)
            return
        obj.pk = users.create_user(obj.username, actor=actor).pk
        obj.refresh_from_db()
        if password := _chosen_password(form):
            users.set_password(obj, password, actor=actor)

    def save_roles(self, request: HttpRequest, form: Any, rows: list[Membership]) -> None:
        user = form.instance
        listed = Membership.objects.listed().filter(user=user).select_related("team")
        before = {row.team: row.role for row in listed}
        after = {row.team: row.role for row in rows}
        for team in sorted(before | after, key=lambda team: team.pk):
            if before.get(team) != after.get(team):
                teams.set_role(team, user.username, after.get(team), actor=signed_in(request))

    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> Any:
        with refusals_shown(request):
            return super().user_change_password(request, id, form_url)
        return HttpResponseRedirect(request.get_full_path())

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        user: Any = super().get_object(request, *args, **kwargs)
        if user:
            user.edited_by = signed_in(request)  # Django gives PasswordForm no request
        return user


def _chosen_password(form: Any) -> str | None:
    return form.cleaned_data["password1"] if form.cleaned_data["set_usable_password"] else None


def _groups_field(role: str) -> forms.CharField:
    text = f"Everyone in these groups is a {role}. One group a line."
    return forms.CharField(required=False, help_text=text, widget=forms.Textarea({"rows": 2}))


class TeamForm(OptimisticLockForm):
    groups_of_leads = _groups_field("lead")
    groups_of_members = _groups_field("member")
    groups_of_viewers = _groups_field("viewer")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for key, names in self.instance.groups.items():
            self.initial[_GROUP_FIELDS[key]] = "\n".join(names)

    def state(self, row: Team) -> object:
        return team_object(Team.objects.get(pk=row.pk)).spec

    def groups(self) -> dict[str, list[str]]:
        lines = {key: self.cleaned_data[name].splitlines() for key, name in _GROUP_FIELDS.items()}
        return {key: [line.strip() for line in lines[key] if line.strip()] for key in lines}

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        try:
            validate(Metadata, {"name": name})
        except Invalid as error:
            self.add_error("name", error.errors[0].message)
        return name


@admin.register(Team)
class TeamAdmin(ThroughServices):
    about = "A team's members submit to the queues that name it."
    form = TeamForm
    fieldsets = [
        (None, {"fields": ["name", "seen"]}),
        ("Roles given by single sign-on groups", {"fields": list(_GROUP_FIELDS.values())}),
    ]
    list_display = ["name", "size", "created_at"]
    search_fields = ["name"]
    inlines = [MembershipInline]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Team]:
        return super().get_queryset(request).annotate(size=Count("members")).order_by("name")

    def get_readonly_fields(self, request: HttpRequest, obj: Team | None = None) -> list[str]:
        return ["name"] if obj else []  # queues name their teams

    def save_form(self, request: HttpRequest, form: Any, change: bool) -> Any:
        return form.instance

    def save_model(self, request: HttpRequest, obj: Team, form: Any, change: bool) -> None:
        """The team is applied as one document, once its roles are known."""

    def save_roles(self, request: HttpRequest, form: Any, rows: list[Membership]) -> None:
        team = form.instance
        spec = {
            key: [row.user.username for row in rows if row.role == role]
            for role, key in ROLE_KEYS.items()
        }
        document = {"metadata": {"name": team.name}, "spec": {**spec, "groups": form.groups()}}
        save = teams.apply_team if team.pk else teams.create_team
        save(document, actor=signed_in(request))
        team.pk = Team.objects.get(name=team.name).pk

    def delete_model(self, request: HttpRequest, obj: Team) -> None:
        teams.delete_team(obj, actor=signed_in(request))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        deleted, counts, _, _ = super().get_deleted_objects(objs, request)
        uses = [f"Named by the queue {queue}" for team in objs for queue in team.queues.all()]
        services = User.objects.filter(service_team__in=objs, is_active=True)
        deleted += [f"The tokens of the service user {user}" for user in services]
        return deleted, counts, set(), uses

    @admin.display(description="members", ordering="size")
    def size(self, team: Any) -> int:
        return int(team.size)


class TokenState(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(state, state.title()) for state in ("working", "expired", "revoked")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Token]) -> QuerySet[Token]:
        kept, expired = Q(revoked_at=None), Q(expires_at__lte=timezone.now())
        states = {"working": kept & ~expired, "expired": kept & expired, "revoked": ~kept}
        return queryset.filter(states.get(self.value() or "", Q()))


@admin.register(Token)
class TokenAdmin(ReadOnlyAdmin):
    about = "Everyone's API tokens. Each user makes their own, under My tokens."
    list_display = [
        "name",
        "user",
        "scope",
        "created_at",
        "expires_at",
        "last_used_at",
        "revoked_at",
    ]
    list_filter = [TokenState, "scope"]
    list_select_related = ["user"]
    search_fields = ["name", "user__username"]
    actions = ["revoke"]

    def audited_as(self, row: Token) -> dict[str, str]:
        return {"target_uid": str(row.uid)}

    @admin.action(description="Revoke the selected tokens")
    def revoke(self, request: HttpRequest, selected: QuerySet[Token]) -> None:
        for token in selected.select_related("user"):
            tokens.revoke_token(token, actor=signed_in(request))
        messages.success(request, "The selected tokens no longer work.")


@admin.register(AuditEntry)
class AuditAdmin(ReadOnlyAdmin):
    about = "Who changed what, by any way in. With no actor, Cellwright did it by itself."
    list_display = ["at", "actor", "action", column("target_name", "Target"), "token", "address"]
    list_filter = ["action"]
    search_fields = ["actor", "target_name", "=target_uid"]
    show_full_result_count = False
