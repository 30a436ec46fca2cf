"""A team's page, where its leads manage members and service users."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from cellwright.common.text import storable
from controlplane.accounts import teams, users
from controlplane.accounts.models import Membership, Team, Token, User
from controlplane.accounts.pages import TokenForm, refusals_shown, signed_in
from controlplane.accounts.permissions import leads, require_lead
from controlplane.foundation.errors import Invalid
from controlplane.foundation.pages.paging import paginate


@require_safe
def team_list(request: HttpRequest) -> HttpResponse:
    found = teams.visible_teams(signed_in(request)).prefetch_related("queues")
    return render(request, "accounts/teams.html", {"page": paginate(request, found)})


@require_http_methods(["GET", "HEAD", "POST"])
def team_detail(request: HttpRequest, name: str) -> HttpResponse:
    actor = signed_in(request)
    team = teams.find_team(name, actor)
    secret = None
    if request.method == "POST":
        require_lead(actor, team, "change it")
        with refusals_shown(request):
            secret = _act(request, team)
        if secret is None:  # a new token's secret is never stored, so cannot survive a redirect
            return redirect("accounts:team", name)
    memberships = sorted(team.memberships.all(), key=lambda each: (each.role, each.user.username))
    context = {
        "team": team,
        "people": [each for each in memberships if not each.user.service_team_id],
        "services": [each.user for each in memberships if each.user.service_team_id],
        "tokens": Token.objects.visible_to(actor).filter(user__service_team=team).order_by("-pk"),
        "roles": [role for role in Membership.Role if actor.is_admin or role != "lead"],
        "may_manage": leads(actor, team),
        "form": TokenForm(),
        "secret": secret,
    }
    return render(request, "accounts/team.html", context)


def _act(request: HttpRequest, team: Team) -> str | None:
    """Perform the posted action. Return the new token's secret, if it created one."""
    params = request.GET.dict() | request.POST.dict()  # confirmation dialogs pass only a URL
    actor, action = signed_in(request), params.get("action")
    username = storable(params.get("username", "")).strip()
    if action in (*Membership.Role.values, "remove"):
        teams.set_role(team, username, action, actor=actor)
    elif action == "add-service":
        users.create_service_user(username, team, actor=actor)
    elif action in ("activate", "deactivate"):
        wanted = {"is_active": action == "activate"}
        users.update_user(_service_user(team, username), wanted, actor=actor)
    elif action == "token":
        form = TokenForm(request.POST)
        if not form.is_valid():
            raise Invalid.at("", "A token needs a name, a scope and an expiry.")
        return form.make_token(_service_user(team, username), actor)
    else:
        raise Invalid.at("", "Nothing was asked for.")
    return None


def _service_user(team: Team, username: str) -> User:
    if user := team.service_users.filter(username=username).first():
        return user
    raise Http404
