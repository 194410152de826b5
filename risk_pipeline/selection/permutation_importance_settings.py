from pydantic import Field, PositiveInt

from risk_pipeline.selection.shared.options import Wrapper


class PermutationImportance(Wrapper):
    """The columns whose shuffling raises the held-out loss."""

    kind = "permutation_importance"
    repeats: PositiveInt = 5
    """How often each column or group is shuffled."""
    errors: float = Field(2, ge=0)
    """By how many standard errors the loss must rise."""
