from pydantic import Field, PositiveInt

from risk_pipeline.selection.shared.options import Wrapper


class RecursiveElimination(Wrapper):
    """The columns left when the least useful are removed round by round."""

    kind = "recursive_elimination"
    count: PositiveInt | None = None
    """How many columns or groups to keep; by default the fewest that match the best held-out loss."""
    step: float = Field(0.2, gt=0, lt=1)
    """The share of the remaining columns or groups that each round removes."""
