"""resource-profiles/. Everyone signed in reads them; admins write them through apply/."""

import django_filters as filters
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.foundation.api import ApiView, each
from workloads.models import ResourceProfile
from workloads.profiles.services import delete_profile, find_profile, profile_object


class ProfileFilter(filters.FilterSet):
    name = filters.CharFilter()


class Profiles(ApiView):
    filterset_class = ProfileFilter

    def get(self, request: Request) -> Response:
        return self.page(ResourceProfile.objects.all(), each(profile_object), order="name")


class ProfileDetail(ApiView):
    def get(self, request: Request, name: str) -> Response:
        return Response(profile_object(find_profile(name)))

    def delete(self, request: Request, name: str) -> Response:
        delete_profile(name, actor=self.actor)
        return Response(status=204)


urlpatterns = [
    path("resource-profiles/", Profiles.as_view(), name="resource-profiles"),
    path("resource-profiles/<str:name>/", ProfileDetail.as_view(), name="resource-profile"),
]
