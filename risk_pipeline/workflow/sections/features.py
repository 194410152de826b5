"""Derived columns, history features and fitted encodings."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    Tag,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from risk_pipeline.names import suggestion
from risk_pipeline.workflow.values import ColumnNames, Duration, Section, as_list, format_duration, parse_duration

if TYPE_CHECKING:
    from risk_pipeline.workflow.schema import Conflict, Workflow

OfValues = Literal["sum", "mean", "deviation", "min", "max", "distinct", "last", "change", "excess", "ratio", "trend"]
OfRows = Literal["since", "age", "known", "bad", "bad_rate", "since_bad", "since_good"]
Statistic = Literal["count", OfValues, OfRows]


class PythonColumn(Section):
    """A column that your own Python function makes."""

    python: str = Field(pattern=r"^\w+(\.\w+)*:\w+$")
    """`module:function`, from the project's folder or an installed package. It takes a data frame and returns a
    value for each row, which may depend on that row alone."""
    inputs: ColumnNames = Field(min_length=1)
    """The columns of that data frame."""
    code: SkipJsonSchema[dict[str, str]] = {}  # filled in on loading: the text of each project file that it runs
    installed: SkipJsonSchema[str | None] = None  # or else a digest of its files in the installed package

    def __str__(self) -> str:
        return f"{self.python}({', '.join(self.inputs)})"


# Messages leave out a tag that has brackets, so they name only the keys that the user wrote.
Derivation = Annotated[
    Annotated[str, Tag("[sql]")] | Annotated[PythonColumn, Tag("[python]")],
    Discriminator(lambda value: "[python]" if isinstance(value, dict | PythonColumn) else "[sql]"),
]


def _lasts(window: timedelta) -> timedelta:
    if not window:
        raise ValueError("a window cannot be empty. Write a duration such as 1h or 30d")
    return window


def _window_or_all(value: Any) -> timedelta | None:
    return None if value in ("all", None) else _lasts(parse_duration(value))


Window = Annotated[Duration, AfterValidator(_lasts)]
Windows = Annotated[list[Window], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
WindowOrAll = Annotated[
    timedelta | None,
    PlainValidator(_window_or_all),
    PlainSerializer(lambda window: format_duration(window) if window else "all"),
    WithJsonSchema({"type": "string"}),
]
WindowsOrAll = Annotated[list[WindowOrAll], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
Names = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
Statistics = Annotated[list[Statistic], BeforeValidator(as_list, json_schema_input_type=list[Statistic] | Statistic)]
SIGNS = {">=": "from", "<=": "to", "!=": "not", "<>": "not", ">": "over", "<": "under", "-": "minus"}


class Aggregate(Section):
    """Every listed statistic of every listed column, for every listed entity and window."""

    by: Names = Field(min_length=1)
    """Names of entities."""
    of: ColumnNames = []
    """The columns to summarise. Without any, the statistics are of the rows themselves and their known labels."""
    statistics: Statistics = ["count"]
    """`last` is the latest earlier value and `change` the step from it. `excess` and `ratio` set the row's
    value against the mean of earlier ones. The rest include the row itself. Without `of`: `count`, `since`, `age`,
    `known`, `bad`, `bad_rate`, `since_bad` and `since_good`."""
    over: WindowsOrAll | Literal["all"] = []
    """The windows, of which `all` is the whole past. By default the longest of `history.windows`."""
    where: str | None = None
    """A SQL condition. Only the rows that meet it are counted."""
    name: str | None = Field(None, pattern=r"^\w+$")
    """A word for the rows that meet `where`, for the features' names. By default it is made from the condition."""
    role: str | None = None
    """Another entity with the same kind of key. `{by: sender, role: receiver}` looks at the rows in which this
    row's sender was the receiver."""

    @model_validator(mode="after")
    def _statistics_fit(self) -> Self:
        if not self.of and set(self.statistics) & set(get_args(OfValues)):
            raise ValueError("name the columns to summarise, as in {of: [amount]}")
        if self.of and (of_rows := set(self.statistics) & set(get_args(OfRows))):
            raise ValueError(f"'{min(of_rows)}' is not a statistic of a column. List it in an entry without `of`")
        return self

    @property
    def condition_name(self) -> str:
        spelled = re.sub("|".join(SIGNS), lambda sign: f" {SIGNS[sign[0]]} ", self.where or "")
        return self.name or "_".join(re.findall(r"\w+", spelled))


class Search(Section):
    """Further features are tried, and those that help on held-out training rows are kept."""

    over: WindowsOrAll = Field([*(timedelta(hours=hours) for hours in (1, 24, 168, 720)), None], min_length=1)
    """The windows to try, of which `all` is the whole past."""
    most: PositiveInt = 60
    """The most features to keep."""


def _switch(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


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
    roles: list[Annotated[Names, Field(min_length=2, max_length=2)]] = []
    """Pairs of entities that name the same parties, such as [sender, receiver]. Each gets its history in the other
    role, and the row gets the history of the pair in both directions."""
    derive: dict[str, str] = {}
    """Features that are SQL expressions over other history features and the row's columns."""
    search: Annotated[Search | None, BeforeValidator(_switch, json_schema_input_type=Search | bool)] = None
    """Try many more features, and keep those that help on held-out training rows."""
    whole_table: bool = False
    """For competitions: automatic counts and amount statistics, aggregates without `over`, and frequencies
    see all rows, later ones too. Figures are then marked as look-ahead, and there is no nightly schedule."""


class Encode(Section):
    """Frequency and combined encodings, fitted on training rows."""

    frequency: list[ColumnNames] = []
    """Columns, or lists of columns, whose value is replaced by the share of rows that have it."""
    combine: list[Annotated[ColumnNames, Field(min_length=2)]] = []
    """Lists of columns that each become one category."""


def expressions(workflow: "Workflow") -> list[str]:
    """All the text in which the settings of features may name a column."""
    history, found = workflow.history, [*map(str, workflow.derive.values())]
    for join in workflow.join:
        found += [join.where or "", *join.derive.values(), *join.subsets.values()]
    return [*found, *history.derive.values(), *(each.where or "" for each in history.aggregates)]


def conflicts(workflow: "Workflow") -> Iterator["Conflict"]:
    """Keys of `history` and `join` that do not go together with the rest of the workflow."""
    history, entities = workflow.history, workflow.entities
    alike = [*history.roles, *([name, each.role] for each in history.aggregates if each.role for name in each.by)]
    for names in (*alike, *(each.by for each in history.aggregates), *(each.between for each in history.links)):
        for name in set(names) - entities.keys():
            yield ("history",), f"there is no entity '{name}'. {suggestion(name, entities)}"
    for one, other in (pair for pair in alike if entities.keys() >= set(pair)):
        if entities[one] == entities[other] or len(entities[one]) != len(entities[other]):
            yield ("history",), f"'{one}' and '{other}' cannot be roles. They need different keys of one length"
    if history.whole_table and (history.search or any(not a.over and (a.where or a.role) for a in history.aggregates)):
        yield ("history", "whole_table"), "this cannot go with `search`, nor with `where` or `role` without `over`"
    for key in () if workflow.time else ("roles", "derive"):
        if getattr(history, key):
            yield ("history", key), "this needs `time`. Name the column that says when each row happened"
    for position, join in enumerate(workflow.join):
        on_own_id = workflow.id and set(join.key) == set(workflow.id) and not join.aggregate and not join.range
        if workflow.time and not (join.as_of or join.static or on_own_id):
            yield (
                ("join", position),
                "with `time`, a join must say when its facts were known, or old rows would see later ones. Add "
                "`as_of: COLUMN` with the joined table's date, or `static: true` if they were there from the start",
            )
