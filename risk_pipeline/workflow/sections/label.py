"""Which rows are bad, and when that is known."""

import re
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from risk_pipeline.workflow.sections.sources import Sources, Words
from risk_pipeline.workflow.values import ColumnName, Duration, Section, as_list, format_duration

Verdict = Literal["bad", "good", "reversed"]
PERFORMANCE = "performance"
DAYS_IN_A_MONTH = 365.25 / 12


def _label_values(values: Any) -> Any:
    return [int(value) if isinstance(value, bool) else value for value in as_list(values)]


def _listed(value: Any) -> Any:
    return [] if value is None else as_list(value)


def _months(value: Any) -> Any:
    """`12 months` and `1 year` as 12. Anything else is left as it is."""
    match = re.fullmatch(r"([0-9]{1,3}) ?(months?|mo|years?|y)", str(value).strip().lower())
    return int(match[1]) * (12 if match[2][0] == "y" else 1) if match else value


def _months_on_book(value: Any) -> Any:
    if isinstance(months := _months(value), str) and not months.strip().isdigit():
        raise ValueError(f"'{value}' is not a number of months. Write it as 12")
    return months


def _outcome_window(value: Any) -> Any:
    months = _months(value)
    if isinstance(months, str) and re.fullmatch(r"[0-9]+ ?[mM]", months.strip()):
        raise ValueError(f"'{value}' could be months or minutes. Write it as 12 months, or as 365d")
    return f"{round(months * DAYS_IN_A_MONTH)}d" if isinstance(months, int) else value


Values = Annotated[list[str], BeforeValidator(_label_values, json_schema_input_type=list[str | float] | str | float)]


class LabelTable(Section):
    """A table that labels are made from. No model sees its columns."""

    table: Sources
    """The table, written like the main one."""
    key: Words | None = None
    """Its columns that hold our `id`; by default those of the same name."""
    max_unmatched: float | None = Field(None, ge=0, le=1)
    """The share of its keys that may meet no row, where the table rightly covers more than ours does."""

    def our_key(self, id: list[str]) -> list[str]:
        return id


class Reports(LabelTable):
    """A table of reports about rows, such as chargebacks or analysts' verdicts, each with its time."""

    time: str
    """Its column that says when the report arrived."""
    absent: Literal["good", "unknown"]
    """What a row without a report is once `known_after` has passed. One table that says `good` is enough."""
    says: Verdict = "bad"
    """What each of its reports says, where it has no `column`. `reversed` withdraws the standing report."""
    column: str | None = None
    """Its column that holds each report's verdict."""
    bad: Values = ["bad", "1"]
    """The values of `column` that mean bad."""
    good: Values = ["good", "0"]
    """The values that mean good."""
    reversed: Values = ["reversed"]
    """The values that withdraw the standing report, as a won chargeback does."""
    ignored: Values = []
    """The values that say nothing yet, such as `pending`."""
    priority: int = 0
    """A standing report overrules those of a lower priority. At equal priority the latest counts."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        changed = {name for name, field in type(self).model_fields.items() if getattr(self, name) != field.default}
        if not self.column and (listed := changed & {"bad", "good", "reversed", "ignored"}):
            raise ValueError(f"`{min(listed)}` lists values of a column. Name it as `column`")
        if self.column and "says" in changed:
            raise ValueError("give `says` or `column`, not both")
        listed_values = [
            v for name in ("bad", "good", "reversed", "ignored") if name in changed for v in getattr(self, name)
        ]
        if twice := {value for value in listed_values if listed_values.count(value) > 1}:
            raise ValueError(f"'{min(twice)}' is listed twice. Keep it in one list")
        return self

    @property
    def where(self) -> str:
        return "label.reports"

    @property
    def needs(self) -> list[str]:
        return [self.column] if self.column else []

    @property
    def codes(self) -> list[str]:
        return self.needs


class Performance(LabelTable):
    """A table with a row for each account and month, which says how far behind its payments were."""

    key: Words | None = None
    """Its columns that name the account. They meet our columns of the same name, or else our `id`."""
    month: str
    """Its column that holds the month: dates, numbers such as 202401, or counts."""
    days_past_due: str
    """Its column that holds the arrears: days, or buckets."""
    window: Annotated[int, Field(ge=1, le=120), BeforeValidator(_months_on_book, json_schema_input_type=int | str)] = 12
    """The last month on book that counts. The row's own month is month 0."""
    bad: PositiveInt = 90
    """A row is bad if it was this many days past due, or more, within the window."""
    indeterminate: PositiveInt | None = None
    """A row whose worst arrears were from this many days up to `bad` gets no label."""
    buckets: dict[str, NonNegativeInt | None] = {}
    """The fewest days past due that each value of `days_past_due` stands for, as in {C: 0, 1: 30, 2: 60}."""
    month_zero: str | None = Field(None, pattern=r"^(opening|[12][0-9]{3}-(0[1-9]|1[0-2]))$")
    """The month that a count of 0 stands for: `opening` for months on book, or a month such as 2024-06."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.indeterminate and self.indeterminate > self.bad:
            raise ValueError("`indeterminate` must be fewer days than `bad`, as in bad: 90, indeterminate: 30")
        return self

    @property
    def where(self) -> str:
        return "label.performance"

    @property
    def time(self) -> None:
        """Its months may be counts, so no instant is made from them when it is read."""

    @property
    def needs(self) -> list[str]:
        return [self.month, self.days_past_due]

    @property
    def codes(self) -> list[str]:
        return [self.days_past_due] if self.buckets else []

    def our_key(self, id: list[str]) -> list[str]:
        return self.key or id

    @property
    def shortest_wait(self) -> timedelta:
        """The window's length for a row on the last day of a month, in the months that have fewest days."""
        days = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] * 11
        return timedelta(days=min(sum(days[first : first + self.window]) for first in range(12)))


class Label(Section):
    """Which rows are bad, and when that is known."""

    column: ColumnName | None = None
    """The column that holds it."""
    bad: Values | None = None
    """The values that mean bad; by default 1."""
    good: Values | None = None
    """The values that mean good; by default 0, or with `bad` every other value."""
    known_after: Duration | None = None
    """How long after a row its label is known. Required with `time`, unless there is a window."""
    history_delay: Duration | None = None
    """A longer delay for label history alone, to see what slow labels cost."""
    as_of: datetime | date | None = None
    """When the labels were taken; by default the newest row's time, or the end of the latest month of performance."""
    grades: Values = []
    """Classes from best to worst. Without `bad`, the last is bad."""
    reports: Annotated[list[Reports], BeforeValidator(_listed, json_schema_input_type=list[Reports] | Reports)] = []
    """One or more tables of timed reports, such as chargebacks."""
    window: Annotated[Duration, BeforeValidator(_outcome_window, json_schema_input_type=int | str)] | None = None
    """The outcome window of `reports`, such as `12 months` or `90d`. A bad report that comes later does not count."""
    performance: Performance | None = None
    """A table of monthly arrears that defines bad."""
    recorded_priority: int = 0
    """The priority, among `reports`, of the labels that are posted to the server or recorded on a page."""

    @model_validator(mode="before")
    @classmethod
    def _from_column(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.column or self.reports or self.performance):
            raise ValueError("name the label's column, as in {column: is_fraud}")
        if self.performance and (self.column or self.bad or self.good or self.grades):
            raise ValueError(
                "`performance` defines bad by itself. Remove `column`, `bad`, `good` and `grades` beside it"
            )
        if self.window and not self.reports:
            raise ValueError("`window` goes with `reports`. For monthly arrears, write it under `performance`")
        if self.window and self.known_after is not None and self.known_after < self.window:
            raise ValueError("a row cannot be known to be good before its `window` is over. Remove `known_after`")
        if both := set(self.bad or ()) & set(self.good or ()):
            raise ValueError(f"'{min(both)}' is listed as both bad and good. Keep it in one list")
        if self.grades and (strays := {*(self.bad or ()), *(self.good or ())} - set(self.grades)):
            raise ValueError(f"'{min(strays)}' is not among the grades. Add it there")
        if self.known_after is None:  # filled in here, so that nothing else has to tell the kinds of label apart
            vars(self)["known_after"] = self.performance.shortest_wait if self.performance else self.window
        return self

    @property
    def report_tables(self) -> dict[str, Reports]:
        """By their roles among the workflow's inputs."""
        return {f"reports_{number}".removesuffix("_1"): each for number, each in enumerate(self.reports, 1)}

    @property
    def tables(self) -> dict[str, Reports | Performance]:
        return {**self.report_tables, **({PERFORMANCE: self.performance} if self.performance else {})}

    @property
    def hidden(self) -> list[str]:
        """Columns that no model may see, since only an accepted applicant has an account number."""
        return (self.performance and self.performance.key) or []

    @property
    def has_window(self) -> bool:
        return bool(self.performance or self.window)

    @property
    def delay(self) -> timedelta:
        """How long label history waits for a label that has no reported time."""
        return max(self.known_after or timedelta(0), self.history_delay or timedelta(0))

    @property
    def longest_wait(self) -> timedelta:
        """By then every row has the label that it gets without a report. A window ends with a calendar month."""
        return self.delay + timedelta(days=36 if self.performance else 0)

    @property
    def definition(self) -> str:
        """What bad means, in a sentence or two."""
        ways, further = [], ""
        if arrears := self.performance:
            ways.append(f"was {arrears.bad} or more days past due within {arrears.window} months")
            if arrears.indeterminate and arrears.indeterminate < arrears.bad:
                further = f" One that reached only {arrears.indeterminate} to {arrears.bad - 1} days has no label."
        if self.column:
            values = " or ".join(f"'{value}'" for value in self.bad or self.grades[-1:] or ["1"])
            ways.append(f"has {values} in the column '{self.column}'")
        if self.reports:
            ways.append("was reported as bad" + (f" within {format_duration(self.window)}" if self.window else ""))
        return f"A row is bad if it {', or '.join(ways)}.{further}"
