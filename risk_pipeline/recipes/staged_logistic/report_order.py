"""The reader first wants to know what each stage gained."""

from risk_pipeline.workflow.schema import Workflow


def leading_sections(workflow: Workflow) -> list[str]:
    return [f"Model: {workflow.model}", "Decisions"]
