"""How other tables add columns to the main one."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from risk_pipeline.workflow.sections.features import WindowsOrAll
from risk_pipeline.workflow.sections.sources import Sources
from risk_pipeline.workflow.values import ColumnName, ColumnNames, Section, as_list

Summary = Literal["count", "sum", "mean", "deviation", "min", "max", "distinct", "last", "trend"]


class Range(Section):
    """Our value must lie between two of the joined table's columns, both ends included."""

    column: ColumnName
    """Our column of numbers, dates or IP addresses."""
    between: list[str] = Field(min_length=2, max_length=2)
    """The joined table's columns that hold the first and the last value of each range."""


class Join(Section):
    """A left join that never multiplies rows."""

    table: Sources
    """The table to join, written like the main one."""
    key: ColumnNames = []
    """The columns of our rows to match. They may be derived, or come from an earlier join."""
    their_key: ColumnNames | None = None
    """The joined table's names for the key, where they differ."""
    range: Range | None = None
    """Match by a range of values, as from an IP address to its country, in place of `key` or beside it."""
    name: str | None = None
    """A prefix for every joined column. By default only clashing names get one: the table's name."""
    columns: ColumnNames | None = None
    """The joined table's columns to take; by default all."""
    as_of: str | None = None
    """The joined table's column that says from when a row is known."""
    as_of_else: str | None = None
    """Its column that stands in where `as_of` is empty, such as the date of registration."""
    not_before: ColumnNames = []
    """Its further dates, such as the day when an instalment was paid. A row counts only once all have passed."""
    static: bool = False
    """Says that the table's facts were there from the start. With `time`, a join needs this or `as_of`, unless it
    is one-to-one on the row's own id."""
    derive: dict[str, str] = {}
    """New columns of the joined table, as SQL expressions over one of its rows."""
    where: str | None = None
    """A SQL condition. The joined table's other rows are left out."""
    aggregate: bool | dict[str, Annotated[list[Summary], BeforeValidator(as_list)]] = False
    """Summaries by column, or `true` for the usual ones. The number of rows always comes with them."""
    over: WindowsOrAll = Field([None], min_length=1)
    """The windows of the summaries, of which `all` is the whole past."""
    subsets: dict[str, str] = {}
    """SQL conditions by name. The summaries are made again for the rows that meet each one."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        asked = {name for each in self.aggregate.values() for name in each} if isinstance(self.aggregate, dict) else ()
        if not self.key and not self.range:
            raise ValueError("name the columns to match, as in {key: [account_id]}")
        if self.their_key and len(self.their_key) != len(self.key):
            raise ValueError("their_key must name as many columns as key")
        if self.as_of and self.static:
            raise ValueError("a table is either `static` or known `as_of` a date. Remove one")
        if self.not_before and not (self.as_of and self.aggregate):
            raise ValueError("`not_before` is for the rows of a dated child table. Add `as_of` and `aggregate`")
        if self.range and (self.as_of or self.aggregate):
            raise ValueError("`range` takes one row for each of ours, so it cannot go with `as_of` or `aggregate`")
        if (any(self.over) or self.subsets) and not self.aggregate:
            raise ValueError("`over` and `subsets` are for summaries. Add `aggregate`")
        if (any(self.over) or "trend" in asked) and not self.as_of:
            raise ValueError("windows and trends need the joined table's date. Name it under `as_of`")
        return self

    @property
    def our_columns(self) -> list[str]:
        """The columns of our rows that decide what they meet."""
        return [*self.key, *([self.range.column] if self.range else [])]
