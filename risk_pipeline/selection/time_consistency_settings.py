from typing import Literal

from pydantic import Field

from risk_pipeline.selection.shared.options import Groups
from risk_pipeline.workflow.step import SelectionSettings


class TimeConsistency(SelectionSettings):
    """The columns whose link to the label does not reverse over the training period."""

    kind = "time_consistency"
    rule: Literal["significant", "published"] = "significant"
    """`significant` compares the first and last thirds. `published` needs an AUC above 0.5 in the first month
    and, as learned there, in the last."""
    significance: float = Field(0.001, gt=0, lt=0.5)
    """The p-value below which a reversal counts."""
    groups: Groups = []
    """Small groups that are also tested jointly: lists of names or globs, or `missing_pattern`."""
