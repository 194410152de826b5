from typing import Literal

from pydantic import Field

from risk_pipeline.workflow.step import SelectionSettings


class Correlation(SelectionSettings):
    """The columns left when the weaker of each highly correlated pair goes."""

    kind = "correlation"
    above: float = Field(0.9, gt=0, lt=1)
    """The absolute correlation, or for two text columns Cramér's V, above which one of a pair goes."""
    method: Literal["pearson", "spearman"] = "pearson"
    """Whether values or their ranks are correlated."""
