"""Where tables come from."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, field_validator, model_validator

from risk_pipeline.workflow.values import Section, as_list

VARIABLE = re.compile(r"\$\{(\w+)\}")
DATABASE = re.compile(r"(postgres|mysql|mariadb|sqlite|hive|odps|mssql|oracle|\w+\+)\w*://")
# The keys that say what a table's values mean, whatever file they come in.
MEANING = {"percent", "decimal", "day_first", "date_format", "century", "missing", "numbers", "spelling", "names"}
Words = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]


def without_password(url: str) -> str:
    """Settings are stored and shown, so a secret may only be named. No message here repeats the URL."""
    bare = VARIABLE.sub("", url)
    if re.search(r"://[^:/]*:.+@|(password|passwd|pwd|secret|token|access_?key)\w*(=|%3d)[^&;]", bare, re.I):
        raise ValueError(
            "a password is typed into the URL. Put it in an environment variable, and write "
            "postgresql://USER:${DB_PASSWORD}@HOST/DATABASE"
        )
    if not VARIABLE.fullmatch(url) and not re.match(r"[\w+]+://", url):
        raise ValueError("write a URL such as postgresql://USER:${DB_PASSWORD}@HOST/DATABASE, or ${DB_URL}")
    return url


Url = Annotated[str, AfterValidator(without_password)]


class Source(Section):
    """A file or glob, a SQL query, or a generated sample."""

    path: str | None = Field(None, min_length=1)
    """A file, a glob or a folder, relative to the project, or a URL such as s3://bucket/payments/*.parquet."""
    snapshot: int | None = Field(None, ge=0)
    """The version of a Delta table, or the snapshot id of an Iceberg table, to read; by default the current one."""
    sheet: str | None = None
    """The sheet of an Excel workbook, or the file in a zip archive, where there are several."""
    encoding: str = "utf-8"
    """The encoding of text without a byte-order mark, such as gbk or cp1252."""
    delimiter: str | None = Field(None, pattern=r"^[\t !#-~]$")
    """The character between cells; by default the comma, semicolon, tab or bar that fits."""
    header_row: PositiveInt | None = None
    """The row that holds the column names, counted from 1; by default the first under any titles."""
    names: Words | None = None
    """The names of the columns, for a file that has no header. With `header_row`, they replace that row's."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for files that leave it open, as with 1.234 alone."""
    percent: Literal["as_written", "fraction"] = "as_written"
    """Whether 14.47% is read as 14.47 or as 0.1447."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February, for files that leave it open."""
    date_format: str | None = None
    """An unusual spelling of days, in strftime's codes, such as '%y/%m/%d'; `serial` for Excel's counts; or `unix`."""
    century: Literal[1900, 2000] | None = None
    """Whether a year such as 58 is 1958 or 2058, for columns that leave it open."""
    numbers: Words | None = None
    """Columns that hold amounts or measures, though they look like codes (00202) or have been whole so far."""
    spelling: dict[str, Literal["exact", "loose"]] | None = None
    """By key column, for files that leave it open: whether letter case and leading zeros tell keys apart."""
    missing: Words | None = None
    """The words that mean no value. In text columns they replace the usual ones (N/A, NULL and their kin)."""
    url: Url | None = None
    """A database's SQLAlchemy URL. `${NAME}` stands for an environment variable, as any password must."""
    query: str | None = None
    """The SELECT statement to read from `url`, or the name of a table."""
    changed: str | None = None
    """The query's column that says when a row last changed. Without it, finding changes reads every row."""
    sample: str | None = Field(None, pattern=r"^[a-z][a-z0-9_]*$")
    """The name of a generator."""
    part: str | None = None
    """Which of the generator's tables; by default its first."""
    rows: PositiveInt | None = None
    """How many rows to generate."""
    seed: int = Field(0, ge=0)
    """The generator's seed."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        if isinstance(value, str) and DATABASE.match(value):
            raise ValueError("this is no path. For a database, write {url: ..., query: ...}")
        return {"path": value} if isinstance(value, str) else value

    @field_validator("path")
    @classmethod
    def _no_secret(cls, path: str | None) -> str | None:
        return without_password(path) if path and "://" in path else path

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError(f"'{encoding}' is not an encoding. Write one such as gbk or cp1252") from None
        return encoding

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if [self.path, self.url, self.sample].count(None) != 2:
            raise ValueError("give exactly one of `path`, `url` (with `query`) and `sample`")
        if bool(self.url) != bool(self.query) or (self.changed and not self.url):
            raise ValueError("a database source needs both `url` and `query`")
        if self.snapshot is not None and not self.path:
            raise ValueError("`snapshot` goes with the `path` of a Delta or Iceberg table. Remove it")
        if (self.part or self.rows) and not self.sample:
            raise ValueError("`part` and `rows` go with `sample`. Remove them")
        return self


Sources = Annotated[
    list[Source],
    BeforeValidator(as_list, json_schema_input_type=list[Source | str] | Source | str),
    Field(min_length=1),
]
