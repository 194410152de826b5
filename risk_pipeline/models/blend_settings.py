from typing import Self

from pydantic import Field, NonNegativeFloat, model_validator

from risk_pipeline.workflow.step import ModelSettings


class Blend(ModelSettings):
    """A weighted mean of other models' probabilities."""

    kind = "blend"
    of: list[str] = Field(min_length=2)
    """The names of the models to blend."""
    weights: list[NonNegativeFloat] | None = None
    """A fixed weight for each. By default they are learned on held-out training rows."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.of)) < len(self.of):
            raise ValueError("name each model once in `of`")
        if self.weights is not None and (len(self.weights) != len(self.of) or not any(self.weights)):
            raise ValueError("give one weight for each model in `of`, not all 0")
        return self

    def builds_on(self) -> list[str]:
        return self.of
