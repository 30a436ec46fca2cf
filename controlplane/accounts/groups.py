"""The memberships that follow from the provider's groups. A role given by name outranks them."""

from collections.abc import Collection

from controlplane.accounts import audit
from controlplane.accounts.models import Membership, Team, User
from controlplane.accounts.objects import ROLE_KEYS


def role_in(team: Team, groups: Collection[str]) -> str | None:
    """The role that allows most, of those that the groups give."""
    for role, key in ROLE_KEYS.items():
        if any(group in groups for group in team.groups.get(key, ())):
            return role
    return None


def sync_user(user: User) -> None:
    """After the user's groups have changed."""
    # Locked, so that an edit of a team's groups comes wholly before this or wholly after.
    teams = list(Team.objects.select_for_update(no_key=True).order_by("pk"))
    before = _roles_of(user)
    _replace(teams, [user], user=user)
    if (after := _roles_of(user)) != before:
        audit.record(None, "user.groups", user, changes={"teams": {"from": before, "to": after}})


def sync_team(team: Team) -> None:
    """After the team's spec has changed. It goes by the groups of each user's last sign-in."""
    users = User.objects.exclude(oidc_subject="").only("oidc_groups") if team.groups else []
    _replace([team], list(users), team=team)


def _roles_of(user: User) -> dict[str, str]:
    return dict(user.memberships.values_list("team__name", "role"))


def _replace(teams: list[Team], users: list[User], /, **scope: Team | User) -> None:
    rows = Membership.objects.filter(**scope)
    rows.filter(from_groups=True).delete()
    listed = set(rows.values_list("team", "user"))
    Membership.objects.bulk_create(
        Membership(team=team, user=user, role=role, from_groups=True)
        for team in teams
        for user in users
        if (team.pk, user.pk) not in listed and (role := role_in(team, user.oidc_groups))
    )
