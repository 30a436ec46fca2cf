from controlplane.accounts.models import Membership, Team, User
from controlplane.foundation.errors import Forbidden


def require_admin(actor: User | None, action: str = "do this") -> None:
    """Raise Forbidden unless the actor is an admin, or None, which is Cellwright itself."""
    if actor is None or actor.is_admin:
        return
    if actor.is_superuser and actor.admin_rights_withheld:
        raise Forbidden(f"Only a token with the admin scope may {action}.")
    raise Forbidden(f"Only an admin may {action}.")


def leads(actor: User | None, team: Team | int | None) -> bool:
    """Whether the actor leads the team. Admins lead every team."""
    if actor is None or actor.is_admin:
        return True
    return bool(team) and actor.memberships.filter(team=team, role=Membership.Role.LEAD).exists()


def require_lead(actor: User | None, team: Team, action: str = "do this") -> None:
    if not leads(actor, team):
        raise Forbidden(f"Only a lead of {team} or an admin may {action}.")


def require_manager(actor: User | None, user: User, action: str) -> None:
    """Raise Forbidden unless the actor is an admin, or leads this service user's team."""
    if not leads(actor, user.service_team_id):
        require_admin(actor, action)
