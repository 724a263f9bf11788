"""Crontabs as workflows: run one as it is, or import it into a deployment's folder."""

from rhythms.deployment.crontab.importer import Imported, ImportedJob, import_crontab
from rhythms.deployment.crontab.loader import load_crontabs

__all__ = ["Imported", "ImportedJob", "import_crontab", "load_crontabs"]
