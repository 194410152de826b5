"""What a recipe may add to the report, with a function of the same name in its `report_sections.py`."""

from risk_pipeline.core.outcomes import Part
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.evidence import Evidence
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.workflow.registry import overridable


@overridable("report_sections")
def recipe_sections(snapshot: Snapshot, bundle: Bundle, evidence: Evidence) -> dict[str, Part]:
    """Further sections by title. Their figures go into metrics.json, and their warnings to the top of the page.

    `evidence.test` holds the test rows, and `evidence.scores` their scores.
    """
    return {}


@overridable("report_sections")
def leading_sections(snapshot: Snapshot) -> list[str]:
    """The titles of the sections that this recipe's reader wants first, straight after the verdict."""
    return []
