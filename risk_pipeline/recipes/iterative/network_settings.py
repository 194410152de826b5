from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from risk_pipeline.recipes.iterative.bagged_trees_settings import Sizes
from risk_pipeline.workflow.step import ModelSettings
from risk_pipeline.workflow.values import Section


class NetworkOptions(Section):
    """One tanh hidden layer and a softmax, trained by back-propagation on cross-entropy."""

    units: Sizes = [8, 24]
    """Sizes of the hidden layer, among which held-out rows choose."""
    penalties: list[NonNegativeFloat] = Field([1.0, 20.0], min_length=1)
    """Strengths of the L2 penalty, among which held-out rows choose."""
    solver: Literal["lbfgs", "gradient"] = "lbfgs"
    """L-BFGS, or gradient steps on small batches at a rate that falls whenever progress stalls."""
    rate: PositiveFloat = 0.43
    """The first rate of the gradient steps."""
    tolerance: PositiveFloat = 0.0001
    """Training ends when the slope (L-BFGS) or the gain (gradient steps) falls below this."""
    max_passes: PositiveInt = 80
    """The most passes over the rows."""
    max_rows: int = Field(20_000, ge=100)
    """Past this many rows, the larger classes are thinned and weighted up."""


class Network(NetworkOptions, ModelSettings):
    """A back-propagation network with a tanh hidden layer."""

    kind = "network"
