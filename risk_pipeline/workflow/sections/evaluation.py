"""How models are judged and watched."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from risk_pipeline.workflow.values import ColumnName, ColumnNames, Section, as_list

Share = Annotated[float, Field(gt=0, lt=1)]


class Costs(Section):
    """What decisions cost, in the unit of `amount`. A flagged row is refused or stopped."""

    missed_bad: NonNegativeFloat = 0
    """The fixed loss on a bad row that is let through."""
    missed_bad_share: NonNegativeFloat = 0
    """The share of its amount that is lost besides: 1 for a stolen payment."""
    refused_good: NonNegativeFloat = 0
    """The fixed loss on a good row that is flagged."""
    refused_good_share: NonNegativeFloat = 0
    """The share of its amount that is lost besides, such as the margin."""
    review: NonNegativeFloat = 0
    """The cost of looking at a flagged row, good or bad."""

    @model_validator(mode="after")
    def _both_sides(self) -> Self:
        if not self.missed_bad + self.missed_bad_share:
            raise ValueError("say what a missed bad row costs, with missed_bad or missed_bad_share")
        if not self.refused_good + self.refused_good_share + self.review:
            raise ValueError("say what a flagged row costs, with refused_good, refused_good_share or review")
        return self

    @property
    def needs_amount(self) -> bool:
        return self.missed_bad_share + self.refused_good_share > 0


class ExistingScore(Section):
    """A score that is in use today."""

    column: ColumnName
    """The column that holds it. List it under `ignore` too, unless models may learn from it."""
    higher_is: Literal["safer", "riskier"] = "safer"
    """Which way it runs."""

    @model_validator(mode="before")
    @classmethod
    def _from_column(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value


class Evaluation(Section):
    """Review budgets, costs and comparisons of the report."""

    budgets: Annotated[list[Share], BeforeValidator(as_list, json_schema_input_type=list[Share] | Share)] = [
        0.01,
        0.02,
        0.05,
        0.1,
        0.2,
    ]
    """Shares of rows that could be reviewed. The report gives precision and recall at each."""
    daily_reviews: PositiveInt = 100
    """How many clients a day the review queue holds."""
    costs: Costs | None = None
    """What decisions cost. The cut-off is the cheapest; without costs, the one with the best F1."""
    existing_score: ExistingScore | None = None
    """A score to compare with, and to list swap sets against."""


class Monitoring(Section):
    """What is watched month by month. An alarm needs a change both past its limit and beyond chance."""

    psi: PositiveFloat = 0.1
    """The limit on the population stability index of the score and of each column."""
    share_change: Share = 0.05
    """The limit on the rise in a column's share of missing values, or of new categories."""
    volume_change: float | None = Field(None, gt=1)
    """The limit on the factor by which rows a day rise or fall. By default a quiet month is no alarm."""
    auc_drop: Share = 0.05
    """The limit on the fall of AUC from the test's."""
    bad_rate_change: float = Field(1.25, gt=1)
    """The limit on the factor between the observed and the predicted bad rate."""
    false_alarms: Share = 0.001
    """The chance, at most, that noise alone raises an alarm in a month, over all columns and figures."""
    mute: ColumnNames = []
    """Columns that are shown but raise no alarm."""
    webhook: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The name of an environment variable that holds a URL, which a failed run or check calls."""
