"""What a recipe may add to the report, or change in it, with a function of the same name in its own folder."""

from risk_pipeline.core.outcomes import Part
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.evidence import Evidence
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.workflow.registry import overridable
from risk_pipeline.workflow.schema import Workflow


@overridable("report_sections")
def recipe_sections(snapshot: Snapshot, bundle: Bundle, evidence: Evidence) -> dict[str, Part]:
    """Further sections by title. Their figures go into metrics.json, and their warnings to the top of the page.

    `evidence.test` holds the test rows, and `evidence.scores` their scores.
    """
    return {}


@overridable("report_order")
def leading_sections(workflow: Workflow) -> list[str]:
    """The titles of what this recipe's reader wants straight after the verdict: of sections, or of single tables."""
    return ["Decisions"]


@overridable("report_order")
def rival_in_words(workflow: Workflow, model: str, rival: str) -> str:
    """What one of the members or baselines that a model fits for itself is."""
    return f"a part of '{model}', or a baseline that it fits"
