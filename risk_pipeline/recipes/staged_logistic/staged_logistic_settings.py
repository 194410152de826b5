from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from risk_pipeline.workflow.step import ModelSettings
from risk_pipeline.workflow.values import ColumnNames

Share = Annotated[float, Field(gt=0, le=1)]
PROPOSED = {
    "transforms": "logarithms of skewed numbers, and squares",
    "splines": "a broken line through each number's quantiles",
    "products": "products of the strongest numbers",
}


class StagedLogistic(ModelSettings):
    """Logistic regression on the columns of the stages that gained."""

    kind = "staged_logistic"
    stages: list[ColumnNames] = []
    """The columns that each stage adds; by default the workflow's `stages`, or else proposed ones."""
    crosses: list[Annotated[ColumnNames, Field(min_length=1)]] = []
    """Sets of categories whose combinations a last stage adds, hashed. Proposed without `stages`."""
    hash_columns: int = Field(2**20, ge=2, le=2**26)
    """How many columns the crosses are hashed into."""
    keep: Literal["gained", "significant", "all"] = "gained"
    """The stages to keep: those that lower the mean log loss, those whose interval says so too, or all."""
    trials: Annotated[int, Field(ge=2)] | None = None
    """How many random splits measure each stage; by default 25, or 10 with proposed stages or crosses."""
    first_seed: NonNegativeInt = 42
    """A trial's seed is this plus its number and the workflow's seed."""
    column_share: Share | None = None
    """The share of the first columns that a trial draws; by default half with `stages`, and otherwise all."""
    good_share: Share | None = None
    """The share of good rows that a trial trains on; by default a fifth, but ten or more to a bad row."""
    bad_weight: PositiveFloat | None = None
    """The weight of a bad row; by default up to 10, while good rows still weigh ten times as much in all."""
    trial_rows: int = Field(20_000, ge=100)
    """A trial trains on at most this many rows."""
    penalty: PositiveFloat = 1.0
    """The strength of the L2 penalty on the weights."""
    solver: Literal["newton", "published"] = "newton"
    """Newton's method, which converges, or fixed gradient steps with no penalty (not for crosses)."""
    steps: PositiveInt = 3000
    """How many gradient steps."""
    rate: PositiveFloat = 0.001
    """The size of a gradient step."""

    @property
    def additions(self) -> list[str]:
        """What each stage after stage 0 adds: `listed`, a key of `PROPOSED`, or `crosses`."""
        if self.stages:
            return ["listed"] * len(self.stages) + ["crosses"] * bool(self.crosses)
        return [*PROPOSED, "crosses"]

    def parts(self) -> dict[str, str]:
        listed = iter(self.stages)
        words = PROPOSED | {"crosses": "hashed crosses of categories"}
        adds = [words.get(addition) or ", ".join(next(listed)) for addition in self.additions]
        later = {f"stage_{at}": f"Trials that add {what}." for at, what in enumerate(adds, 1)}
        return {"stage_0": "Trials of logistic regression on the first columns."} | later
