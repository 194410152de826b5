"""A fraud team first wants to know what is stopped, and what its reviewers get to see."""

from risk_pipeline.workflow.schema import Workflow


def leading_sections(workflow: Workflow) -> list[str]:
    return ["Decisions", "Review queue"]
