"""How models are judged and watched."""

from risk_pipeline.workflow.values import Section


class Evaluation(Section):
    """Review budgets, costs and comparisons of the report."""


class Monitoring(Section):
    """What is watched month by month."""
