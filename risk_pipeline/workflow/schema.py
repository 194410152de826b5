"""The workflow file's keys."""

from collections.abc import Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, SerializeAsAny

from risk_pipeline.workflow.registry import of_recipe, recipes
from risk_pipeline.workflow.sections.decisions import Decisions
from risk_pipeline.workflow.sections.evaluation import Evaluation, Monitoring
from risk_pipeline.workflow.sections.features import Derivation, Encode, History
from risk_pipeline.workflow.sections.holdout import Split
from risk_pipeline.workflow.sections.join import Join
from risk_pipeline.workflow.sections.label import Label
from risk_pipeline.workflow.sections.lending import Document, MasterScale, Rejects
from risk_pipeline.workflow.sections.lifecycle import Promotion, Retraining
from risk_pipeline.workflow.sections.publish import Publish
from risk_pipeline.workflow.sections.scores import Points, Reasons
from risk_pipeline.workflow.sections.sources import Sources, Url
from risk_pipeline.workflow.sections.timing import Time
from risk_pipeline.workflow.sections.validation import Validation
from risk_pipeline.workflow.step import ModelSettings, SelectionSettings
from risk_pipeline.workflow.values import ColumnName, ColumnNames, Cron, Duration, Months, Section

if TYPE_CHECKING:
    Recipe = str
else:
    Recipe = Literal[tuple(recipes())]
Conflict = tuple[tuple[str | int, ...], str]  # the path of a key, and what is wrong with it


def _switch(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


class Workflow(Section):
    """A risk-pipeline workflow."""

    # A model version keeps its own value of every key but these, which follow the file as it is today.
    OPERATING: ClassVar[tuple[str, ...]] = (
        *("published", "months", "label.as_of", "split", "selection", "models", "model", "validation", "seed"),
        *("model_version", "challenger_version", "promotion", "retraining", "decisions", "client_mean"),
        *(
            "submission",
            "points",
            "reasons",
            "evaluation",
            "monitoring",
            "publish",
            "schedule",
            "document",
            "master_scale",
            "retention",
            "freshness",
            "store",
            "journal",
        ),
    )

    recipe: Recipe
    """The method, which gives every other section its defaults."""
    published: bool = False
    """Use the method's published settings in place of ours."""
    table: Sources
    """The rows to score: a file, a glob, a SQL query or a generated sample, or a list of them."""
    join: list[Join] = []
    """Tables that add columns."""
    id: ColumnNames = []
    """The unique key. Without it, `row` numbers the rows and there is no schedule."""
    keep_latest: ColumnName | None = None
    """Among rows that share an id, keep the one with the greatest value here."""
    time: Time | None = None
    """When each row happened."""
    months: Months | None = None
    """The partitions: FIRST..LAST, or FIRST.. to run up to today."""
    label: Label
    """The outcome to learn."""
    amount: ColumnName | None = None
    """The money column, for features and costs."""
    weight: ColumnName | None = None
    """A column of sample weights."""
    weight_counts_rows: bool = False
    """Whether a weight counts identical rows. By default it is a sampling weight, which adds no evidence."""
    ignore: ColumnNames = []
    """Columns that no model or automatic feature may see."""
    protected: ColumnNames = []
    """Like `ignore`, with all that is derived from them. Results are reported by their groups."""
    exclude: str | dict[str, str] | None = None
    """A SQL condition, or several by name, for rows that are scored but never trained or tested on."""
    categories: ColumnNames = []
    """Columns that are codes, however numeric they look."""
    special_values: list[float] | dict[ColumnName, list[float]] = []
    """Values that get their own bin, in every column or by column."""
    derive: dict[str, Derivation] = {}
    """New columns, as SQL expressions over one row."""
    stages: list[ColumnNames] = []
    """For staged logistic regression: the columns that each stage adds."""
    entities: dict[str, ColumnNames] = {}
    """Each entity's key columns. The first entity is the client."""
    history: History = History()
    """History features."""
    encode: Encode = Encode()
    """Frequency and combined encodings."""
    split: Split = Split()
    """Which rows train and which judge."""
    selection: dict[str, SerializeAsAny[SelectionSettings]] = {}
    """Selection steps, in order. `usable` and `leaks` always come first."""
    models: dict[str, SerializeAsAny[ModelSettings]] = {}
    """Models by name, merged with the recipe's. `false` removes one."""
    model: str
    """The name of the model that scores."""
    model_version: PositiveInt | None = None
    """Pins the version that scores; by default the newest that passed its checks."""
    challenger_version: PositiveInt | None = None
    """A second version that scores beside the first, in columns of its own."""
    promotion: Promotion = Promotion()
    """How a new version is compared with the one that scores."""
    retraining: Retraining = Retraining()
    """The job that trains again on the latest rows."""
    decisions: Decisions = Decisions()
    """Rules and limits that approve, review or decline each row."""
    client_mean: Duration | Literal["whole_table"] | None = None
    """Adds `client_probability`, the mean over the client's rows in this window. `whole_table` looks ahead."""
    submission: bool = False
    """Write `submission.csv`, with the id and probability of each row that has no label."""
    points: Points = Points()
    """The scale of the score, and its bands."""
    reasons: Reasons = Reasons()
    """The reasons that come with a score."""
    evaluation: Evaluation = Evaluation()
    """Review budgets, costs and comparisons."""
    validation: Validation = Validation()
    """Further splits, each with a refit of everything."""
    monitoring: Monitoring = Monitoring()
    """What is watched month by month."""
    publish: Annotated[Publish | None, BeforeValidator(_switch, json_schema_input_type=Publish | bool | str)] = None
    """The SQL database that results are written to; `true` for a SQLite file in the store."""
    rejects: Rejects | None = None
    """Declined applicants, and how their outcomes are inferred for training."""
    master_scale: MasterScale | None = None
    """The long-run default rate that probabilities are anchored to, and grades by PD."""
    document: Document = Document()
    """What the model document says that the data cannot."""
    schedule: Cron = "0 2 * * *"
    """When the nightly job runs, as a cron line in the workflow's time zone."""
    retention: Duration | None = None
    """How long rows and scores are kept, back from the newest row. Older months are deleted, from the log too."""
    freshness: Duration | Literal[False] | None = None
    """How old the newest row may be on a night with open `months`; by default what the feed's rhythm allows."""
    journal: Url | None = None
    """A PostgreSQL database for rows and labels that are recorded live, which several servers can share."""
    store: str = "data/store"
    """The folder in which the workflow's store is made, relative to the project."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The seed of every random choice."""

    @property
    def id_columns(self) -> list[str]:
        return self.id or ["row"]

    @property
    def joins(self) -> dict[str, Join]:
        """Each join under the name that its table has among the inputs."""
        return {f"join_{number}": join for number, join in enumerate(self.join, 1)}

    @property
    def exclusions(self) -> dict[str, str]:
        """Each condition under `exclude`, by its name."""
        return {"exclude": self.exclude} if isinstance(self.exclude, str) else self.exclude or {}

    @property
    def gap(self) -> timedelta:
        """The least time from a training row to a test row."""
        if self.split.gap is None and self.label.has_window and not self.entities:
            return timedelta(0)  # the usual design in credit, where no feature reads a label
        return (self.label.known_after if self.split.gap is None else self.split.gap) or timedelta(0)

    @property
    def looks_ahead(self) -> bool:
        return self.history.whole_table or self.client_mean == "whole_table"

    @property
    def learns_from_rows(self) -> bool:
        """False where a recipe trains on something else, such as one row for each firm."""
        return True

    @property
    def is_monitored(self) -> bool:
        return bool(self.time) and self.learns_from_rows

    @property
    def runs_nightly(self) -> bool:
        return bool(self.id) and not self.looks_ahead

    def own_conflicts(self) -> Iterable[Conflict]:
        """Keys that do not go together under this recipe, each with what to do about it."""
        return ()

    def expanded(self) -> Self:
        """The same workflow with the recipe's own keys put into general ones, such as joins and entities."""
        return self

    def settings(self, *keys: str) -> dict[str, Any]:
        """These sections (or all) as JSON values, for fingerprints and records."""
        return self.model_dump(mode="json", include=set(keys) or None)


def workflow_class(recipe: Any) -> type[Workflow]:
    """A recipe with keys of its own has a subclass `RecipeWorkflow` in its `workflow_keys.py`."""
    return (recipe in recipes() and of_recipe(recipe, "workflow_keys", "RecipeWorkflow")) or Workflow
