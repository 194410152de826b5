"""Where tables come from and where results go."""

from typing import Any

from pydantic import model_validator

from risk_pipeline.workflow.values import Section


class Source(Section):
    """A file or glob, a SQL query, or a generated sample."""

    path: str | None = None
    """A file, a glob or a folder, relative to the project."""
    sheet: str | None = None
    """The sheet of an Excel workbook."""
    sample: str | None = None
    """The name of a generator."""
    part: str | None = None
    """Which of the generator's tables; by default its first."""
    rows: int | None = None
    """How many rows to generate."""
    seed: int = 0
    """The generator's seed."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class Publish(Section):
    """The SQL database that results are written to."""
