"""YAML and crontab files in, declarations out."""

from rhythms.deployment.folder import Deployment, Loaded
from rhythms.deployment.host import host_zone

__all__ = ["Deployment", "Loaded", "host_zone"]
