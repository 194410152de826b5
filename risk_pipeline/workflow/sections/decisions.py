"""The policy that turns a score into a decision."""

from typing import Literal, Self

from pydantic import Field, model_validator

from risk_pipeline.workflow.sections.features import Names
from risk_pipeline.workflow.sections.sources import Sources
from risk_pipeline.workflow.values import Section

Decision = Literal["approve", "review", "decline"]


class Limit(Section):
    """Where an action begins. It takes rows at this value, and all riskier ones."""

    probability: float | None = Field(None, ge=0, le=1)
    """A probability of bad."""
    score: float | None = None
    """A score, in points."""
    share: float | None = Field(None, gt=0, lt=1)
    """The riskiest share of rows. It is fixed as a probability, on training rows that the model did not see."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.probability, self.score, self.share].count(None) != 2:
            raise ValueError("give exactly one of `probability`, `score` and `share`")
        return self


class Rule(Section):
    """A condition that decides a row, whatever the limits say."""

    name: str = Field(min_length=1)
    """What the column `rule` shows for the rows that it decides."""
    when: str
    """SQL over the row's columns, its features, the lists, `score` and `probability`. An unknown result is false."""
    then: Decision
    """The decision."""


class Segment(Section):
    """Rows that have limits of their own."""

    when: str
    """SQL over the row's columns and features."""
    review: Limit | None = None
    """The segment's limit for review; by default the general one."""
    decline: Limit | None = None
    """The segment's limit for declining; by default the general one."""


class KeyList(Section):
    """A block list or an allow list. In a rule, its name is true for the rows that were on it at their time."""

    table: Sources
    """The list, written like the main table."""
    key: Names = Field(min_length=1)
    """The columns of our rows to look up."""
    their_key: Names | None = None
    """The list's names for the key, where they differ."""
    as_of: str | None = None
    """The list's column that says from when an entry holds."""
    until: str | None = None
    """The list's column that says from when it no longer holds; empty while it stands."""
    static: bool = False
    """Says that every entry held from the start. With `time`, a list needs this or `as_of`."""

    @model_validator(mode="after")
    def _keys_pair_up(self) -> Self:
        if self.their_key and len(self.their_key) != len(self.key):
            raise ValueError("their_key must name as many columns as key")
        return self


class Decisions(Section):
    """The first rule that holds decides. Otherwise the limits do, and a row under both is approved."""

    lists: dict[str, KeyList] = {}
    """Block and allow lists, by the names that rules use."""
    rules: list[Rule] = []
    """The rules, in order."""
    review: Limit | None = None
    """The limit for review. Where neither limit is given, it is the cut-off that was fitted with the model."""
    decline: Limit | None = None
    """The limit for declining."""
    segments: list[Segment] = []
    """Other limits for some rows. A row takes those of the first segment that it is in."""

    @model_validator(mode="after")
    def _names_tell_rules_apart(self) -> Self:
        names = [rule.name for rule in self.rules]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two rules are named '{repeated[0]}'. Rename one")
        return self
