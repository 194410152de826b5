"""A lender first wants the card, and then whom it approves."""

from risk_pipeline.workflow.schema import Workflow


def leading_sections(workflow: Workflow) -> list[str]:
    return ["The card", "Decisions", "Protected groups", "Master scale", "Definition of bad"]
