"""Users, teams, tokens and audit entries in their public form."""

from django.db.models import prefetch_related_objects

from cellwright.common.durations import format_time
from controlplane.accounts.models import AuditEntry, Membership, Team, Token, User
from controlplane.foundation.kinds import public_object
from controlplane.foundation.schema import Json

# The key of a Team's spec for each role, from the one that allows most.
ROLE_KEYS = {
    Membership.Role.LEAD: "leads",
    Membership.Role.MEMBER: "members",
    Membership.Role.VIEWER: "viewers",
}


def user_object(user: User) -> Json:
    metadata = {
        "name": user.username,
        "uid": str(user.uid),
        "creationTimestamp": format_time(user.date_joined),
    }
    spec = {
        "username": user.username,
        "admin": user.is_superuser,
        "active": user.is_active,
        "email": user.email or None,
        "team": user.service_team.name if user.service_team else None,
        "oidcSubject": user.oidc_subject or None,
    }
    status = {
        "teams": [team.name for team in user.teams.all()],
        "groups": user.oidc_groups,
        "lastSignInAt": format_time(user.last_login),
    }
    return public_object("User", metadata, spec, status)


def team_object(team: Team) -> Json:
    prefetch_related_objects([team], "memberships__user")
    metadata = {
        "name": team.name,
        "uid": str(team.uid),
        "creationTimestamp": format_time(team.created_at),
    }
    people = [each for each in team.memberships.all() if not each.user.service_team_id]
    services = [each.user for each in team.memberships.all() if each.user.service_team_id]
    spec = _by_role([each for each in people if not each.from_groups])
    status = {
        "fromGroups": _by_role([each for each in people if each.from_groups]),
        "serviceUsers": sorted(user.username for user in services if user.is_active),
    }
    groups = {"groups": team.groups} if team.groups else {}
    return public_object("Team", metadata, spec | groups, status)


def _by_role(memberships: list[Membership]) -> Json:
    return {
        key: sorted(each.user.username for each in memberships if each.role == role)
        for role, key in ROLE_KEYS.items()
    }


def token_object(token: Token) -> Json:
    metadata = {
        "name": token.name,
        "uid": str(token.uid),
        "owner": token.user.username,
        "creationTimestamp": format_time(token.created_at),
    }
    spec = {
        "user": token.user.username,
        "scopes": token.scopes,
        "expiresAt": format_time(token.expires_at),
    }
    status = {"lastUsedAt": format_time(token.last_used_at), "expired": token.is_expired}
    return public_object("Token", metadata, spec, status)


def audit_object(entry: AuditEntry) -> Json:
    metadata = {"uid": str(entry.uid), "creationTimestamp": format_time(entry.at)}
    spec = {
        "actor": entry.actor or None,
        "token": entry.token or None,
        "address": entry.address or None,
        "action": entry.action,
        "target": {
            "kind": entry.target_kind or None,
            "name": entry.target_name,
            "uid": entry.target_uid or None,
        },
        "details": entry.details,
    }
    return public_object("AuditEntry", metadata, spec)
