"""Where results go."""

from typing import Any

from pydantic import Field, model_validator

from risk_pipeline.workflow.sections.sources import Url
from risk_pipeline.workflow.values import Section


class Publish(Section):
    """The SQL database that results are written to."""

    url: Url | None = None
    """Its SQLAlchemy URL, with `${NAME}` for environment variables; by default a SQLite file in the store."""
    prefix: str | None = Field(None, pattern=r"^[A-Za-z][A-Za-z0-9_]{0,29}$")
    """What the tables' names begin with; by default the workflow's name and `_`."""

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        return {} if value is True else {"url": value} if isinstance(value, str) else value
