"""An entry in Django's admin that leads staff to the dashboard."""

from contextlib import suppress
from typing import Any

from django.apps.registry import Apps
from django.contrib import admin
from django.db import models
from django.http import Http404, HttpResponseRedirect
from django.urls import NoReverseMatch, path, reverse


class Dashboard(models.Model):  # type: ignore[misc]
    """The admin lists only models. In a registry of its own, nothing else knows of this one."""

    id = models.AutoField(primary_key=True)

    class Meta:
        apps = Apps()
        app_label = "rhythms"
        managed = False
        verbose_name_plural = "dashboard"


@admin.register(Dashboard)
class DashboardAdmin(admin.ModelAdmin):  # type: ignore[misc]
    def has_module_permission(self, request: Any) -> bool:
        return bool(request.user.is_active and request.user.is_staff and _dashboard_url())

    def get_model_perms(self, request: Any) -> dict[str, bool]:
        return {"view": self.has_module_permission(request)}

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(_redirect)
        return [path("", view, name="rhythms_dashboard_changelist")]


def _redirect(_request: Any) -> Any:
    if (url := _dashboard_url()) is None:
        raise Http404("the project's urls do not include rhythms.integrations.django.urls")
    return HttpResponseRedirect(url)


def _dashboard_url() -> str | None:
    with suppress(NoReverseMatch):
        return str(reverse("rhythms:dashboard"))
    return None
