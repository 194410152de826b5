"""History features and fitted encodings."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from risk_pipeline.workflow.values import ColumnNames, Duration, Section, as_list

Derivation = str
Statistic = Literal["count", "sum", "mean", "deviation", "min", "max", "distinct", "last", "change", "excess", "ratio"]


def _lasts(window: timedelta) -> timedelta:
    if not window:
        raise ValueError("a window cannot be empty. Write a duration such as 1h or 30d")
    return window


Window = Annotated[Duration, AfterValidator(_lasts)]
Windows = Annotated[list[Window], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
Names = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
Statistics = Annotated[list[Statistic], BeforeValidator(as_list, json_schema_input_type=list[Statistic] | Statistic)]


class Aggregate(Section):
    """Every listed statistic of every listed column, for every listed entity and window."""

    by: Names = Field(min_length=1)
    """Names of entities."""
    of: ColumnNames = []
    """The columns to summarise. Without any, rows are counted."""
    statistics: Statistics = ["count"]
    """`last` is the latest earlier value and `change` the step from it. `excess` and `ratio` set the row's
    value against the mean of earlier ones. The rest include the row itself."""
    over: Windows | Literal["all"] = []
    """The windows, or `all` for the whole past. By default the longest of `history.windows`."""

    @model_validator(mode="after")
    def _has_column(self) -> Self:
        if not self.of and self.statistics != ["count"]:
            raise ValueError("name the columns to summarise, as in {of: [amount]}")
        return self


class Link(Section):
    """Two entities that meet in rows, such as cards and devices."""

    between: Names = Field(min_length=2, max_length=2)
    """Their names. Each gets the number of the other that it met, and the known bad rate among those."""
    over: Window = timedelta(days=30)
    """How far back meetings count."""


class History(Section):
    """What is computed from each entity's earlier rows."""

    automatic: bool = True
    """Give each entity counts, amount statistics, time since its previous row and label history."""
    windows: Windows = Field([timedelta(days=days) for days in (1, 7, 30)], min_length=1)
    """The windows of automatic counts. Amount statistics take the longest two."""
    label_windows: Windows = [timedelta(days=days) for days in (1, 7, 30, 90)]
    """The windows of label history, which end where labels are known. An empty list turns it off."""
    prior: float = Field(0.02, ge=0, le=1)
    """The bad rate that an entity is taken to have before any label is known."""
    smoothing: PositiveFloat = 1
    """How many rows the prior counts for in a bad rate."""
    aggregates: list[Aggregate] = []
    """Further statistics, of any column by any entity."""
    links: list[Link] = []
    """Pairs of entities that get features of each other."""
    whole_table: bool = False
    """For competitions: automatic counts and amount statistics, aggregates without `over`, and frequencies
    see all rows, later ones too. Figures are then marked as look-ahead, and there is no nightly schedule."""


class Encode(Section):
    """Frequency and combined encodings, fitted on training rows."""

    frequency: list[ColumnNames] = []
    """Columns, or lists of columns, whose value is replaced by the share of rows that have it."""
    combine: list[Annotated[ColumnNames, Field(min_length=2)]] = []
    """Lists of columns that each become one category."""
