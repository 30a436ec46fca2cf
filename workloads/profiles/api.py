"""resource-profiles/. Everyone signed in reads them; admins write them through apply/."""

import django_filters as filters
from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.foundation.api import ApiView, Operation, each
from controlplane.foundation.replies import Page
from workloads.models import ResourceProfile
from workloads.profiles import objects
from workloads.profiles.services import delete_profile, find_profile


class ProfileFilter(filters.FilterSet):
    name = filters.CharFilter()


class Profiles(ApiView):
    filterset_class = ProfileFilter

    @Operation("listResourceProfiles", "List profiles", Page[objects.ResourceProfile])
    def get(self, request: Request) -> Response:
        return self.page(ResourceProfile.objects.all(), each(objects.profile_object), order="name")


class ProfileDetail(ApiView):
    @Operation("getResourceProfile", "Read a profile", objects.ResourceProfile)
    def get(self, request: Request, name: str) -> Response:
        return Response(objects.profile_object(find_profile(name)))

    @Operation("deleteResourceProfile", "Delete a profile")
    def delete(self, request: Request, name: str) -> Response:
        delete_profile(name, actor=self.actor)
        return Response(status=204)


urlpatterns = [
    path("resource-profiles/", Profiles.as_view(), name="resource-profiles"),
    path("resource-profiles/<str:name>/", ProfileDetail.as_view(), name="resource-profile"),
]
