"""YAML and crontab files in, declarations out."""

from rhythms.deployment.folder import Deployment
from rhythms.deployment.host import host_zone
from rhythms.deployment.layout import Loaded

__all__ = ["Deployment", "Loaded", "host_zone"]
