"""A lender's steps around the fit: declined applicants, the master scale and the model document."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from risk_pipeline.workflow.values import Section

InferenceMethod = Literal["none", "fuzzy", "parcelling", "hard_cutoff"]


class Rejects(Section):
    """Declined applicants, and how their outcomes are inferred for training."""

    when: str
    """A SQL condition that holds for declined applicants, such as `status = 'declined'`."""
    method: InferenceMethod = "fuzzy"
    """How their outcomes are inferred. With `none` they are only counted."""
    odds_factor: float = Field(1, ge=0.1, le=20)
    """How many times higher a declined applicant's odds of bad are than an accepted one's with the same score."""
    weight: float = Field(1, gt=0, le=100)
    """What a declined applicant weighs in training, against an accepted one."""

    @model_validator(mode="before")
    @classmethod
    def _from_condition(cls, value: Any) -> Any:
        return {"when": value} if isinstance(value, str) else value


class MasterScale(Section):
    """The long-run default rate that probabilities are anchored to, and grades by PD."""

    long_run_rate: float | None = Field(None, gt=0, lt=1)
    """The mean PD that the training rows with known outcomes should get, such as 0.045."""
    grades: dict[str, Annotated[float, Field(gt=0, le=1)]] = {}
    """Each grade's name and the PD that it stays under, from best to worst. The last is 1. They become the bands."""
    test: Literal["jeffreys", "binomial"] = "jeffreys"
    """The back-test of each grade's PD."""
    period: Literal["month", "quarter", "year"] = "quarter"
    """The periods that are back-tested."""

    @model_validator(mode="after")
    def _rising(self) -> Self:
        bounds = list(self.grades.values())
        if any(low >= high for low, high in pairwise(bounds)):
            raise ValueError("list the grades from best to worst, each with a higher PD than the one before")
        if bounds and bounds[-1] != 1:
            raise ValueError("the last grade takes all the riskiest rows. Give it the bound 1")
        return self


class Document(Section):
    """What the model document says that the data cannot."""

    title: str | None = None
    """The model's name; by default the workflow's."""
    owner: str | None = None
    """Who answers for the model."""
    purpose: str | None = None
    """What it decides, and for which products and applicants."""
    limits: list[str] = []
    """Limits that you know of. Those that the run finds are added."""
    signatories: list[str] = ["Developer", "Validator", "Approver"]
    """The roles that sign."""
