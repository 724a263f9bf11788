"""`Workflow` and `Step` as YAML states them, and the interpreter that runs them."""

from rhythms.pipelines.alerts import Alerts
from rhythms.pipelines.step import Step
from rhythms.pipelines.workflow import Workflow

__all__ = ["Alerts", "Step", "Workflow"]
