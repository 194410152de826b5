from pydantic import Field

from risk_pipeline.selection.shared.options import Patterns
from risk_pipeline.workflow.step import SelectionSettings


class Thinning(SelectionSettings):
    """One column from each cluster of correlated columns that are missing on the same rows."""

    kind = "thinning"
    columns: Patterns = ["*"]
    """Names or globs of the columns to thin. Others pass."""
    above: float = Field(0.75, gt=0, lt=1)
    """The absolute correlation with a cluster's kept column that makes a column its member."""
    max_missing: float = Field(0.99, gt=0, le=1)
    """Columns with a greater share of gaps go."""
