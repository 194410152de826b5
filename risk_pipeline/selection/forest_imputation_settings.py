from pydantic import Field, PositiveInt

from risk_pipeline.workflow.step import SelectionSettings


class ForestImputation(SelectionSettings):
    """Gaps filled by a random forest on the 20 most related columns."""

    kind = "forest_imputation"
    keep_telling: bool = True
    """Leave gaps as they are where having one says something about the label, or means no history."""
    trees: PositiveInt = 20
    """Trees for each column."""
    max_rows: int = Field(10_000, ge=100)
    """A forest learns from at most this many rows."""
