"""How other tables add columns to the main one."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from risk_pipeline.workflow.sections.sources import Sources
from risk_pipeline.workflow.values import ColumnNames, Section, as_list

Summary = Literal["count", "sum", "mean", "deviation", "min", "max", "distinct", "last"]


class Join(Section):
    """A left join that never multiplies rows."""

    table: Sources
    """The table to join, written like the main one."""
    key: ColumnNames = Field(min_length=1)
    """The columns of our rows to match."""
    their_key: ColumnNames | None = None
    """The joined table's names for the key, where they differ."""
    name: str | None = None
    """A prefix for every joined column. By default only clashing names get one: the table's name."""
    columns: ColumnNames | None = None
    """The joined table's columns to take; by default all."""
    as_of: str | None = None
    """The joined table's column that says from when a row is known."""
    as_of_else: str | None = None
    """Its column that stands in where `as_of` is empty, such as the date of registration."""
    aggregate: bool | dict[str, Annotated[list[Summary], BeforeValidator(as_list)]] = False
    """Summaries by column, or `true` for the usual ones. The number of rows always comes with them."""

    @model_validator(mode="after")
    def _keys_pair_up(self) -> Self:
        if self.their_key and len(self.their_key) != len(self.key):
            raise ValueError("their_key must name as many columns as key")
        return self
