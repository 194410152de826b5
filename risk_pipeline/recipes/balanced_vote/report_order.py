"""The reader first wants to know whether the vote beats its members and the single models."""

from risk_pipeline.workflow.schema import Workflow


def leading_sections(workflow: Workflow) -> list[str]:
    return ["Models compared", f"Model: {workflow.model}"]


def rival_in_words(workflow: Workflow, model: str, rival: str) -> str:
    if rival.endswith(" member"):
        return "the vote's members of this kind, each fitted on a balanced set"
    if rival.endswith(" alone"):
        return "one model of this kind, fitted on all rows without balancing"
    return "the vote before its probabilities are corrected for the balancing"
