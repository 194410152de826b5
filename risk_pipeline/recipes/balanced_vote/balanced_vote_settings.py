import itertools
import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, ValidationError, field_validator, model_validator

from risk_pipeline.names import suggestion
from risk_pipeline.workflow.registry import kinds
from risk_pipeline.workflow.step import ModelSettings
from risk_pipeline.workflow.values import Section

Grid = dict[str, Annotated[list[Any], Field(min_length=1)]]
LARGEST_GRID = 1000


USUAL_MEMBERS: dict[str, dict[str, Any]] = {
    "xgboost": {
        "weight": 4,
        "settings": {"trees": 160, "rate": 0.06, "patience": 0},
        "grid": {"depth": [3, 6]},
        "full_grid": {"depth": [2, 3, 4, 6, 10], "rate": [0.01, 0.025, 0.06], "trees": [100, 160, 400, 800]},
    },
    "adaboost": {
        "weight": 2,
        "settings": {"trees": 130, "rate": 0.07},
        "grid": {"depth": [2, 5]},
        "full_grid": {"depth": [1, 2, 3, 5, 8], "rate": [0.015, 0.03, 0.07], "trees": [80, 130, 300]},
    },
    "naive_bayes": {
        "weight": 1,
        "grid": {"smoothing": [0.1, 3]},
        "full_grid": {"smoothing": [0, 0.01, 0.1, 0.3, 1, 3, 10], "normal_scores": [True, False]},
    },
}


class Member(Section):
    """One kind of voter."""

    kind: str = ""
    """Any kind of model; by default the member's name."""
    weight: PositiveFloat = 1
    """Its say in the vote, shared among the members of this name."""
    settings: dict[str, Any] = {}
    """The kind's own settings. One that is given here leaves the default grids."""
    grid: Grid = {}
    """Values to try for some of those settings. The best held-out AUC wins."""
    full_grid: Grid = {}
    """A wider grid, tried only by the `full_grids` study."""

    def choices(self, full: bool = False) -> list[dict[str, Any]]:
        grid = self.grid | self.full_grid if full else self.grid
        return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]

    def with_choice(self, choice: dict[str, Any]) -> ModelSettings:
        return kinds(ModelSettings)[self.kind].model_validate(self.settings | choice)

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        known = kinds(ModelSettings)
        if self.kind not in known or self.kind == BalancedVote.kind:
            offered = set(known) - {BalancedVote.kind}
            raise ValueError(f"there is no kind of member '{self.kind}'. {suggestion(self.kind, offered)}")
        own = [key for key in known[self.kind].model_fields if key not in ModelSettings.model_fields]
        for key in (*self.settings, *self.grid, *self.full_grid):
            if key not in own:
                raise ValueError(f"'{key}' is not a setting of this member. {suggestion(key, own)}")
        if any(math.prod(map(len, grid.values())) > LARGEST_GRID for grid in (self.grid, self.grid | self.full_grid)):
            raise ValueError(f"a grid has over {LARGEST_GRID} combinations. List fewer values")
        for choice in (*self.choices(), *self.choices(full=True)):
            try:
                others = self.with_choice(choice).builds_on()
            except ValidationError as failure:
                error = failure.errors()[0]
                raise ValueError(f"{'.'.join(map(str, error['loc']))}: {error['msg']}") from None
            if others:
                raise ValueError(f"a member cannot build on the model '{others[0]}'. Choose another kind")
        return self


def _filled_in(name: str, given: Any) -> Any:
    """A member as written, over the usual settings of its kind."""
    given = {} if given is None or given is True else given
    if not isinstance(given, dict) or not isinstance(fixed := given.get("settings", {}), dict):
        return given
    usual = USUAL_MEMBERS.get(str(given.get("kind", name)), {})
    grids = {
        grid: {key: values for key, values in usual.get(grid, {}).items() if key not in fixed}
        for grid in ("grid", "full_grid")
    }
    return {"kind": name} | usual | grids | given | {"settings": usual.get("settings", {}) | fixed}


class BalancedVote(ModelSettings):
    """A weighted vote of members, each fitted on all bad rows and a like number of good ones."""

    kind = "balanced_vote"
    members: dict[str, Member] = Field(dict.fromkeys(USUAL_MEMBERS), validate_default=True, min_length=1)
    """All the voters, by name. They take the balanced sets in turn."""
    sets: int | None = Field(None, ge=1, le=100)
    """How many sets the good rows are dealt into; by default the rounded ratio of good to bad."""
    max_sets: int = Field(9, ge=1, le=100)
    """The cap on that ratio. Weights make up what is then missing from the balance."""
    clusters: int | None = Field(None, ge=1, le=100)
    """How many clusters of good rows to find; by default TwoStep chooses."""
    calibrate_members: bool = True
    """Put the members' probabilities on one scale first, so that an overconfident one gets no extra say."""
    vote: Literal["soft", "hard"] = "soft"
    """A `soft` vote is the weighted mean of probabilities. In a `hard` one, each member says good or bad at 0.5."""
    compare: bool = True
    """Also fit each kind of member alone on the unbalanced rows, for the report."""
    draws: int = Field(50, ge=2)
    """How many random 3:1 draws the `draws` study averages."""
    judge_draws_on: Literal["draw", "test"] = "draw"
    """Each draw is judged on the quarter of the training rows that it leaves out, or all are on the test rows."""

    @field_validator("members", mode="before")
    @classmethod
    def _over_the_usual(cls, members: Any) -> Any:
        if isinstance(members, list) and all(isinstance(name, str) for name in members):
            members = dict.fromkeys(members)
        if not isinstance(members, dict):
            return members
        if not all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", str(name)) for name in members):
            raise ValueError("name each member with letters, digits and _ only")
        return {name: _filled_in(name, given) for name, given in members.items() if given is not False}

    def parts(self) -> dict[str, str]:
        members = {f"{name}_member": f"The {name} voters, tuned on their balanced sets." for name in self.members}
        alone = {f"{name}_alone": f"{name} tuned on the unbalanced rows, to compare." for name in self.members}
        return {
            "clusters": "TwoStep clusters of the good rows.",
            "balanced_sets": "Each cluster dealt evenly into sets, which all get every bad row.",
            **members,
            **(alone if self.compare else {}),
        }

    def studies(self) -> dict[str, str]:
        return {
            "draws": f"The vote and its rivals over {self.draws} random 3:1 draws of the training rows.",
            "full_grids": "The held-out AUC of every combination in each member's full grid.",
        }

    def sees_test_rows(self, study: str) -> bool:
        return study == "draws" and self.judge_draws_on == "test"
