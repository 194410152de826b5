from pydantic import Field

from risk_pipeline.workflow.step import SelectionSettings


class Profile(SelectionSettings):
    """A profile of each column, and a heat map of their correlations. It drops nothing."""

    kind = "profile"
    heat_map_columns: int = Field(30, ge=2, le=100)
    """The most columns in the heat map; the most correlated are shown."""
