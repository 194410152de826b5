from pydantic import Field

from risk_pipeline.workflow.step import SelectionSettings


class ScoringDistribution(SelectionSettings):
    """The columns that are distributed in the unlabelled scoring rows as they are in training."""

    kind = "scoring_distribution"
    above: float = Field(0.25, gt=0)
    """The population stability index above which a column goes."""

    @property
    def sees_scoring_rows(self) -> bool:
        return True
