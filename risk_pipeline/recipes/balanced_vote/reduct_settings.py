from pydantic import (
    Field,
    PositiveInt,
)

from risk_pipeline.workflow.step import SelectionSettings
from risk_pipeline.workflow.values import ColumnNames


class Reduct(SelectionSettings):
    """A small set of columns that tells bad rows from good as well as all do, found by genetic search."""

    kind = "reduct"
    bins: int = Field(5, ge=2, le=100)
    """How many ranges a column of numbers is cut into."""
    levels: int = Field(15, ge=1, le=200)
    """How many levels of a category stay apart. The rarer ones count as one."""
    protect_below: float = Field(0.25, ge=0, le=1)
    """Columns whose own link to the label has a smaller p-value always stay. With 0, the reduct is pure."""
    keep: ColumnNames = []
    """Further columns that always stay."""
    tolerance: float = Field(0, ge=0, lt=1)
    """How far the dependency may fall below that of all columns."""
    population: int = Field(60, ge=4)
    """Subsets in each generation."""
    generations: PositiveInt = 50
    """How many generations are bred."""
    max_rows: int = Field(100_000, ge=100)
    """Past this many rows, the search uses a random draw of them."""
