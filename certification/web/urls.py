from django.urls import path

from certification.web import pages

app_name = "certification"
urlpatterns = [
    path("", pages.runs, name="list"),
    path("new/", pages.new, name="new"),
    path("<uuid:uid>/", pages.detail, name="detail"),
    path("<uuid:uid>/cancel/", pages.cancel, name="cancel"),
]
