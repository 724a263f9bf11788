"""The dashboard, for `path("rhythms/", include("rhythms.integrations.django.urls"))`."""

from django.urls import path

from rhythms.integrations.django.views import dashboard

app_name = "rhythms"
urlpatterns = [
    path("", dashboard, name="dashboard"),
    path("<path:route>", dashboard, name="dashboard"),
]
