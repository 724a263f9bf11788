"""Pings and webhooks, for `path("", include("rhythms.integrations.django.hooks"))`."""

from django.urls import re_path

from rhythms.integrations.django.views import hooks

urlpatterns = [re_path(r"^(?P<route>(?:ping|hooks)/.+)$", hooks)]
