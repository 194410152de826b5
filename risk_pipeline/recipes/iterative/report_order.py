"""The reader first wants the grades, and then what the rounds and members added."""

from risk_pipeline.workflow.schema import Workflow


def leading_sections(workflow: Workflow) -> list[str]:
    return ["Grades", "Models compared", f"Model: {workflow.model}"]


def rival_in_words(workflow: Workflow, model: str, rival: str) -> str:
    return "the members combined once, with nothing fed back" if rival == "first_round" else "one member, on its own"
