"""Where results go."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from risk_pipeline.workflow.sections.sources import DATABASE, Url, without_password
from risk_pipeline.workflow.values import Section

STORAGE = re.compile(r"(s3a?|gc?s|az|abfss?|adl|oss|hdfs|sftp|file)://")


class Publish(Section):
    """The database, folder or bucket that results are written to."""

    url: Url | None = None
    """A database's SQLAlchemy URL, with `${NAME}` for environment variables; by default a SQLite file in the store."""
    path: str | None = Field(None, min_length=1)
    """A folder, relative to the project, or a URL such as s3://bucket/risk. Each table is a folder in it."""
    format: Literal["parquet", "delta"] | None = None
    """How tables are written under `path`; by default as Parquet."""
    prefix: str | None = Field(None, pattern=r"^[A-Za-z][A-Za-z0-9_]{0,29}$")
    """What the tables' names begin with; by default the workflow's name and `_`."""

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"path" if STORAGE.match(value) else "url": value}
        return {} if value is True else value

    @field_validator("path")
    @classmethod
    def _no_secret(cls, path: str | None) -> str | None:
        if path and DATABASE.match(path):
            raise ValueError("this is no path. A database goes under `url`")
        return without_password(path) if path and "://" in path else path

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.url and self.path:
            raise ValueError("give `url` for a database or `path` for files, and not both")
        if self.format and (not (self.path or self.url) or DATABASE.match(self.url or "")):
            raise ValueError("`format` goes with `path`, such as s3://bucket/risk")
        return self
