"""YAML and crontab files in, declarations out."""

from rhythms.deployment.folder import Deployment, Loaded

__all__ = ["Deployment", "Loaded"]
