"""An officer first wants to know what to inspect, and then how the points come about."""

from risk_pipeline.workflow.schema import Workflow


def leading_sections(workflow: Workflow) -> list[str]:
    return ["Inspection plan", "The card", "Decisions"]
