"""Users, teams, tokens, and the audit log."""

from typing import Literal

from pydantic import Field

from controlplane.accounts.api import ScopeName, TokenRequest, UserRequest, UserSpec
from controlplane.accounts.teams import TeamSpec
from controlplane.foundation.schema import Json, Schema
from controlplane.web.openapi.operations import Operation, Page
from controlplane.web.openapi.shapes import Manifest, Object, Reply, Time, Uid, document


class UserManifest(Schema):
    spec: UserSpec


class UserStatus(Reply):
    teams: list[str]
    groups: list[str] = Field(description="As the sign-in provider last gave them.")
    last_sign_in_at: Time | None


class User(Object):
    kind: Literal["User"]
    spec: UserSpec
    status: UserStatus


class TeamManifest(Manifest):
    kind: Literal["Team"]
    spec: TeamSpec


class TeamRoles(Reply):
    leads: list[str]
    members: list[str]
    viewers: list[str]


class TeamStatus(Reply):
    from_groups: TeamRoles = Field(description="Those who are in it by their sign-in groups.")
    service_users: list[str]


class Team(Object):
    kind: Literal["Team"]
    spec: TeamSpec
    status: TeamStatus


class TokenSpec(Reply):
    user: str
    scopes: list[ScopeName]
    expires_at: Time | None


class TokenStatus(Reply):
    last_used_at: Time | None
    expired: bool


class Token(Object):
    kind: Literal["Token"]
    spec: TokenSpec
    status: TokenStatus


class NewToken(Token):
    token: str | None = Field(description="The secret, given once: null in a replayed reply.")


class AuditTarget(Reply):
    kind: str | None
    name: str
    uid: Uid | None


class AuditSpec(Reply):
    actor: str | None = Field(description="Null for Cellwright itself.")
    token: str | None = Field(description="Its name.")
    address: str | None
    action: str = Field(examples=["queue.update"])
    target: AuditTarget
    details: Json = Field(description="They vary by action.")


class AuditEntry(Object):
    kind: Literal["AuditEntry"]
    spec: AuditSpec


OPERATIONS = [
    Operation("GET users/", "listUsers", "List users", Page(User)),
    Operation(
        "POST users/",
        "createUser",
        "Create a user, with no password",
        User,
        body=UserRequest,
        example={"username": "ci"},
        statuses=(201,),
    ),
    Operation("GET users/{name}/", "getUser", "Read a user", User),
    Operation(
        "PATCH users/{name}/",
        "editUser",
        "Edit or deactivate a user",
        User,
        body=UserManifest,
        example={"spec": {"email": "ci@example.com"}},
    ),
    Operation("GET teams/", "listTeams", "List teams", Page(Team)),
    Operation(
        "POST teams/",
        "createTeam",
        "Create a team",
        Team,
        body=TeamManifest,
        example=document("Team", "research", {"groups": {"members": ["ml-research"]}}),
        statuses=(200, 201),
    ),
    Operation("GET teams/{name}/", "getTeam", "Read a team", Team),
    Operation(
        "PATCH teams/{name}/",
        "editTeam",
        "Change who is in a team",
        Team,
        body=TeamManifest,
        example={"spec": {"viewers": []}},
    ),
    Operation("DELETE teams/{name}/", "deleteTeam", "Delete a team"),
    Operation("GET tokens/", "listTokens", "List tokens, without their secrets", Page(Token)),
    Operation(
        "POST tokens/",
        "createToken",
        "Create a token",
        NewToken,
        body=TokenRequest,
        example={"name": "pipeline", "scopes": ["submit"], "expiresIn": "90d"},
        statuses=(201,),
    ),
    Operation("GET tokens/{uid}/", "getToken", "Read a token", Token),
    Operation("DELETE tokens/{uid}/", "revokeToken", "Revoke a token"),
    Operation("GET audit/", "listAuditEntries", "List changes, newest first", Page(AuditEntry)),
]
