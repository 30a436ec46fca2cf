"""certifications/, workload-runs/, their definitions, and node-results/."""

from collections.abc import Sequence
from typing import Any, Literal
from uuid import UUID

import django_filters as filters
from django.db.models import Prefetch, QuerySet
from django.http import HttpResponse, HttpResponseBase
from django.urls import URLPattern, path
from rest_framework.request import Request
from rest_framework.response import Response

from cellwright.reports.junit import as_junit
from cellwright.reports.text import as_text
from certification import definitions, services
from certification.models import Certification, Definition, NodeResult, Workflow
from certification.reports.building import build_report, jobs_by_workflow
from certification.states import Phase, Result, Standing
from certification.web import objects
from controlplane.accounts.permissions import require_admin
from controlplane.foundation.api import (
    ApiView,
    DryRunQuery,
    PageQuery,
    applied_response,
    each,
    slice_page,
)
from controlplane.foundation.errors import NotFound
from controlplane.foundation.kinds import KINDS
from controlplane.foundation.schema import API_VERSION, Json, Schema


def _one_of(words: Sequence[str]) -> Any:
    return filters.ChoiceFilter(choices=[(str(word), str(word)) for word in words])


class RunFilter(filters.FilterSet):
    name = filters.CharFilter()
    namespace = filters.CharFilter()
    owner = filters.CharFilter("owner__username")
    policy = filters.CharFilter()
    phase = _one_of(list(Phase))
    result = _one_of(list(Result))


class RunView(ApiView):
    kind = ""

    def visible(self) -> QuerySet[Certification]:
        runs = Certification.objects.visible_to(self.actor).filter(kind=self.kind)
        workflows = Workflow.objects.defer("recipe", "blueprint", "groups", "domains")
        return runs.select_related("owner").prefetch_related(Prefetch("workflows", workflows))

    def find(self, uid: UUID) -> Certification:
        if run := self.visible().filter(uid=uid).first():
            return run
        raise NotFound(f"There is no {self.kind} {uid}.")

    def shown(self, run: Certification) -> Json:
        return objects.certification_object(run, private=self.actor.is_admin)


class Runs(RunView):
    filterset_class = RunFilter
    queries = {"POST": DryRunQuery}

    def get(self, request: Request) -> Response:
        return self.page(self.visible(), each(self.shown))

    def post(self, request: Request) -> Response:
        dry_run = self.query(DryRunQuery).dry_run
        with self.document(dry_run=dry_run) as data:
            applied = services.submit(data, actor=self.actor, dry_run=dry_run, kind=self.kind)
        return applied_response(applied)


class Run(RunView):
    def get(self, request: Request, uid: UUID) -> Response:
        return Response(self.shown(self.find(uid)))

    def delete(self, request: Request, uid: UUID) -> Response:
        services.delete(self.find(uid), actor=self.actor)
        return Response(status=204)


class Cancel(RunView):
    def post(self, request: Request, uid: UUID) -> Response:
        services.cancel(self.find(uid), actor=self.actor)
        return Response(self.shown(self.find(uid)))


class Workflows(RunView):
    queries = {"GET": PageQuery}

    def get(self, request: Request, uid: UUID) -> Response:
        def render(workflows: Sequence[Workflow]) -> list[Json]:
            jobs, private = jobs_by_workflow(workflows), self.actor.is_admin
            return [objects.workflow_object(w, jobs[w.pk], private=private) for w in workflows]

        return self.page(Workflow.objects.filter(certification=self.find(uid)), render, order="pk")


class ReportQuery(Schema):
    format: Literal["json", "text", "junit"] = "json"


class Report(RunView):
    queries = {"GET": ReportQuery}

    def get(self, request: Request, uid: UUID) -> HttpResponseBase:
        wanted = self.query(ReportQuery).format
        report = build_report(self.find(uid), private=self.actor.is_admin)
        if wanted == "text":
            return HttpResponse(as_text([report]), "text/plain; charset=utf-8")
        if wanted == "junit":
            return HttpResponse(as_junit([report]), "application/xml; charset=utf-8")
        return Response(report)


class DefinitionView(ApiView):
    kind = ""

    def stored(self) -> QuerySet[Definition]:
        require_admin(self.actor, f"see or change a {self.kind}")
        return Definition.objects.filter(kind=self.kind)

    def everything(self) -> list[Json]:
        stored = map(definitions.definition_object, self.stored())
        return [*definitions.built_in_objects(self.kind), *stored]


def _name_of(obj: Json) -> str:
    return str(obj["metadata"]["name"])


class Definitions(DefinitionView):
    queries = {"GET": PageQuery, "POST": DryRunQuery}

    def get(self, request: Request) -> Response:
        page, next_url = slice_page(request, self.everything(), _name_of, self.query(PageQuery))
        return Response({"items": page, "next": next_url})

    def post(self, request: Request) -> Response:
        dry_run = self.query(DryRunQuery).dry_run
        with self.document(dry_run=dry_run) as data:
            applied = KINDS[API_VERSION, self.kind].apply(data, actor=self.actor, dry_run=dry_run)
        assert not isinstance(applied, list)
        return applied_response(applied)


class OneDefinition(DefinitionView):
    def get(self, request: Request, name: str) -> Response:
        for obj in self.everything():
            if _name_of(obj) == name:
                return Response(obj)
        raise NotFound(f"There is no {self.kind} {name}.")

    def delete(self, request: Request, name: str) -> Response:
        if (definition := self.stored().filter(name=name).first()) is None:
            raise NotFound(f"There is no {self.kind} {name}, other than any that is built in.")
        definitions.delete_definition(definition, actor=self.actor)
        return Response(status=204)


class NodeResultFilter(filters.FilterSet):
    node = filters.CharFilter()
    category = filters.CharFilter()
    standing = _one_of(list(Standing))
    latest = filters.BooleanFilter()


class NodeResults(ApiView):
    filterset_class = NodeResultFilter

    def get(self, request: Request) -> Response:
        results = NodeResult.objects.prefetch_related("workflow__certification")
        return self.page(results, each(objects.node_result_object))


def _run_routes(route: str, kind: str) -> list[URLPattern]:
    one = f"{route}/<uuid:uid>"
    return [
        path(f"{route}/", Runs.as_view(kind=kind), name=route),
        path(f"{one}/", Run.as_view(kind=kind), name=f"{route}-one"),
        path(f"{one}/cancel/", Cancel.as_view(kind=kind), name=f"{route}-cancel"),
        path(f"{one}/report/", Report.as_view(kind=kind), name=f"{route}-report"),
        path(f"{one}/workflows/", Workflows.as_view(kind=kind), name=f"{route}-workflows"),
    ]


def _definition_routes(route: str, kind: str) -> list[URLPattern]:
    return [
        path(f"{route}/", Definitions.as_view(kind=kind), name=route),
        path(f"{route}/<str:name>/", OneDefinition.as_view(kind=kind), name=f"{route}-one"),
    ]


urlpatterns = [
    *_run_routes("certifications", Certification.Kind.CERTIFICATION.value),
    *_run_routes("workload-runs", Certification.Kind.WORKLOAD_RUN.value),
    *_definition_routes("certification-categories", Definition.Kind.CATEGORY.value),
    *_definition_routes("certification-policies", Definition.Kind.POLICY.value),
    *_definition_routes("log-profiles", Definition.Kind.LOG_PROFILE.value),
    path("node-results/", NodeResults.as_view(), name="node-results"),
]
