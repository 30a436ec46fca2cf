"""The whole OpenAPI document."""

from functools import cache
from typing import Any

from drf_spectacular.generators import SchemaGenerator

from controlplane.foundation.api.problems import Problem
from controlplane.foundation.schema import Json
from controlplane.web.openapi.schemas import Schemas
from controlplane.web.openapi.texts import FAILURES, INTRODUCTION, TAGS


class Generator(SchemaGenerator):
    """Adds the introduction, the tags, the token, and the failures that operations refer to."""

    def get_schema(self, request: Any = None, public: bool = True) -> Json:
        problem = {"application/problem+json": {"schema": Schemas(self.registry).of(Problem)}}
        failures: Json = {
            f"Problem{status}": {"description": text, "content": problem}
            for status, text in FAILURES.items()
        }
        retry_after = {"description": "Seconds.", "schema": {"type": "string"}}
        failures["Problem429"]["headers"] = {"Retry-After": retry_after}
        document: Json = super().get_schema(request, public)
        document["info"]["description"] = INTRODUCTION
        document["tags"] = [{"name": tag, "description": text} for tag, (text, _) in TAGS.items()]
        document["security"] = [{"token": []}]
        document["components"] |= {
            "responses": failures,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        }
        return document


@cache
def openapi_document() -> Json:
    return Generator().get_schema()
