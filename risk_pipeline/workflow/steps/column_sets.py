"""Selection steps that judge columns by their stability, their likeness, or their worth to a model."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from risk_pipeline.workflow.step import SelectionSettings
from risk_pipeline.workflow.values import Section, as_list

Patterns = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
Groups = list[Patterns] | Literal["missing_pattern"]


class TimeConsistency(SelectionSettings):
    """The columns whose link to the label does not reverse over the training period."""

    kind = "time_consistency"
    rule: Literal["significant", "published"] = "significant"
    """`significant` compares the first and last thirds. `published` needs an AUC above 0.5 in the first month
    and, as learned there, in the last."""
    significance: float = Field(0.001, gt=0, lt=0.5)
    """The p-value below which a reversal counts."""
    groups: Groups = []
    """Small groups that are also tested jointly: lists of names or globs, or `missing_pattern`."""


class Columns(SelectionSettings):
    """The columns that the workflow lists."""

    kind = "columns"
    keep: Patterns | None = None
    """Names or globs to keep; by default all."""
    among: Patterns = ["*"]
    """The columns that `keep` chooses from. Others pass."""
    drop: Patterns = []
    """Names or globs to drop."""


class Correlation(SelectionSettings):
    """The columns left when the weaker of each highly correlated pair goes."""

    kind = "correlation"
    above: float = Field(0.9, gt=0, lt=1)
    """The absolute correlation, or for two text columns Cramér's V, above which one of a pair goes."""
    method: Literal["pearson", "spearman"] = "pearson"
    """Whether values or their ranks are correlated."""


class Thinning(SelectionSettings):
    """One column from each cluster of correlated columns that are missing on the same rows."""

    kind = "thinning"
    columns: Patterns = ["*"]
    """Names or globs of the columns to thin. Others pass."""
    above: float = Field(0.75, gt=0, lt=1)
    """The absolute correlation with a cluster's kept column that makes a column its member."""
    max_missing: float = Field(0.99, gt=0, le=1)
    """Columns with a greater share of gaps go."""


class Trees(Section):
    """The small boosted model that judges columns."""

    count: PositiveInt = 60
    """The number of trees."""
    depth: int = Field(4, ge=1, le=16)
    """Their greatest depth."""
    rate: float = Field(0.15, gt=0, le=1)
    """The learning rate."""


class JudgedByTrees(SelectionSettings):
    trees: Trees = Trees()
    """The model that judges the columns."""
    max_class_rows: int = Field(25_000, ge=100)
    """A class with more rows than this is thinned and weighted up, in the rows that the trees learn from."""


class Wrapper(JudgedByTrees):
    groups: Groups = []
    """Columns that stay or go together: lists of names or globs, or `missing_pattern`."""


class ForwardSelection(Wrapper):
    """The columns that lower the held-out loss when added one at a time."""

    kind = "forward_selection"
    count: PositiveInt = 30
    """The most columns or groups to choose."""
    candidates: PositiveInt = 4
    """How many are tried with a full model in each round: those that best explain the errors so far."""
    min_gain: float = Field(0.002, ge=0, lt=1)
    """The share by which an addition must lower the held-out log loss."""
    errors: float = Field(1.5, ge=0)
    """By how many standard errors it must lower it."""


class RecursiveElimination(Wrapper):
    """The columns left when the least useful are removed round by round."""

    kind = "recursive_elimination"
    count: PositiveInt | None = None
    """How many columns or groups to keep; by default the fewest that match the best held-out loss."""
    step: float = Field(0.2, gt=0, lt=1)
    """The share of the remaining columns or groups that each round removes."""


class PermutationImportance(Wrapper):
    """The columns whose shuffling raises the held-out loss."""

    kind = "permutation_importance"
    repeats: PositiveInt = 5
    """How often each column or group is shuffled."""
    errors: float = Field(2, ge=0)
    """By how many standard errors the loss must rise."""


class AdversarialValidation(JudgedByTrees):
    """The columns left when a model can no longer tell later rows from earlier ones."""

    kind = "adversarial_validation"
    against: Literal["latest", "scoring"] = "latest"
    """The later rows: the last third of training, or the unlabelled scoring rows."""
    above: float = Field(0.7, gt=0.5, lt=1)
    """Columns go while the AUC of telling the two apart is above this."""
    max_share: float = Field(0.25, gt=0, lt=1)
    """The greatest share of the columns that may go."""

    @property
    def sees_scoring_rows(self) -> bool:
        return self.against == "scoring"


class ClientConsistency(SelectionSettings):
    """The columns that still predict for clients whom training has not seen."""

    kind = "client_consistency"
    errors: float = Field(2, ge=0)
    """By how many standard errors a column's AUC on unseen clients must exceed 0.5."""
    min_auc: float = Field(0.55, ge=0.5, lt=1)
    """Columns weaker than this on seen clients have nothing to lose, and pass."""


class ScoringDistribution(SelectionSettings):
    """The columns that are distributed in the unlabelled scoring rows as they are in training."""

    kind = "scoring_distribution"
    above: float = Field(0.25, gt=0)
    """The population stability index above which a column goes."""

    @property
    def sees_scoring_rows(self) -> bool:
        return True
