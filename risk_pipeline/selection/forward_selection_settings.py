from pydantic import Field, PositiveInt

from risk_pipeline.selection.shared.options import Wrapper


class ForwardSelection(Wrapper):
    """The columns that lower the held-out loss when added one at a time."""

    kind = "forward_selection"
    count: PositiveInt = 30
    """The most columns or groups to choose."""
    candidates: PositiveInt = 4
    """How many are tried with a full model in each round: those that best explain the errors so far."""
    min_gain: float = Field(0.002, ge=0, lt=1)
    """The share by which an addition must lower the held-out log loss."""
    errors: float = Field(1.5, ge=0)
    """By how many standard errors it must lower it."""
