"""Settings that several selection steps share."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from risk_pipeline.workflow.step import SelectionSettings
from risk_pipeline.workflow.values import Section, as_list

Patterns = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
Groups = list[Patterns] | Literal["missing_pattern"]


class TrialTrees(Section):
    """The small boosted model that judges columns."""

    count: PositiveInt = 60
    """The number of trees."""
    depth: int = Field(4, ge=1, le=16)
    """Their greatest depth."""
    rate: float = Field(0.15, gt=0, le=1)
    """The learning rate."""


class JudgedByTrees(SelectionSettings):
    trees: TrialTrees = TrialTrees()
    """The model that judges the columns."""
    max_class_rows: int = Field(25_000, ge=100)
    """A class with more rows than this is thinned and weighted up, in the rows that the trees learn from."""


class Wrapper(JudgedByTrees):
    groups: Groups = []
    """Columns that stay or go together: lists of names or globs, or `missing_pattern`."""
