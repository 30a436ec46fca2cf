from controlplane.accounts.models import Membership, Team, User
from controlplane.foundation.errors import Forbidden


def require_admin(actor: User | None, action: str = "do this") -> None:
    """None is Cellwright itself, which may do anything."""
    if actor is None or actor.is_admin:
        return
    if actor.is_superuser and actor.admin_rights_withheld:
        raise Forbidden(f"Only a token with the admin scope may {action}.")
    raise Forbidden(f"Only an admin may {action}.")


def leads(actor: User | None, team: Team | int | None) -> bool:
    """Admins lead every team."""
    if actor is None or actor.is_admin:
        return True
    return bool(team) and actor.memberships.filter(team=team, role=Membership.Role.LEAD).exists()


def require_lead(actor: User | None, team: Team, action: str = "do this") -> None:
    if not leads(actor, team):
        raise Forbidden(f"Only a lead of {team} or an admin may {action}.")


def require_keeper(actor: User | None, user: User, action: str) -> None:
    """Admins look after every user, and leads after their team's service users."""
    if not leads(actor, user.service_team_id):
        require_admin(actor, action)
