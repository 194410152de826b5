"""The reader first wants to know what each stage gained."""

from risk_pipeline.workflow.schema import Workflow


def leading_sections(workflow: Workflow) -> list[str]:
    return [f"Model: {workflow.model}", "Decisions"]


def rival_in_words(workflow: Workflow, model: str, rival: str) -> str:
    return "logistic regression before any stage adds its columns"
