"""The REST API in process, as an admin (`api`) or as anyone (`api_as`)."""

import json

import pytest
from django.test import Client


class Api:
    """Paths are relative to /api/v1/. A body is text, bytes, or anything that JSON can hold."""

    def __init__(self, token):
        self.token = token

    def request(self, method, path, body=None, headers=None, **params):
        content = body if isinstance(body, str | bytes | None) else json.dumps(body)
        return Client().generic(
            method,
            path if "/api/" in path else f"/api/v1/{path}",
            content or "",
            "application/yaml",
            headers={"Authorization": f"Bearer {self.token}", **(headers or {})},
            query_params=params,
        )

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def patch(self, path, body, **options):
        return self.request("PATCH", path, body, **options)

    def delete(self, path, **options):
        return self.request("DELETE", path, **options)

    def items(self, path, **params):
        reply = self.get(path, **params)
        assert reply.status_code == 200, reply.content
        return reply.json()["items"]


@pytest.fixture
def api_as(db):
    """api_as("ada") is a client for that user, who is made if need be."""
    from controlplane.accounts.models import User
    from controlplane.accounts.tokens import issue_token

    def client(username, *, admin=False):
        rights = {"is_superuser": admin, "is_staff": admin}
        user, _ = User.objects.get_or_create(username=username, defaults=rights)
        return Api(issue_token(user, "tests"))

    return client


@pytest.fixture
def api(api_as):
    return api_as("root", admin=True)
