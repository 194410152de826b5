"""The iterative combination, its members, and the steps that prepare their columns."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from risk_pipeline.workflow.step import ModelSettings, SelectionSettings
from risk_pipeline.workflow.steps.card import Binning
from risk_pipeline.workflow.values import Section, as_list

Method = Literal["enter", "forward", "remove", "backward", "stepwise"]
MemberName = Literal["logistic", "bagged", "boosted", "clusters", "network"]
Sizes = Annotated[
    list[PositiveInt], BeforeValidator(as_list, json_schema_input_type=list[int] | int), Field(min_length=1)
]


class ForestImputation(SelectionSettings):
    """Gaps filled by a random forest on the 20 most related columns."""

    kind = "forest_imputation"
    keep_telling: bool = True
    """Leave gaps as they are where having one says something about the label, or means no history."""
    trees: PositiveInt = 20
    """Trees for each column."""
    max_rows: int = Field(10_000, ge=100)
    """A forest learns from at most this many rows."""


class RegressionOptions(Section):
    """How logistic regression on WOE chooses its columns."""

    method: Method | Literal["best"] = "best"
    """One of the five selections, or the best of them by `criterion`."""
    criterion: Literal["aic", "bic"] = "aic"
    """What picks the best selection."""
    enter_below: float = Field(0.05, gt=0, lt=1)
    """A column enters when its p-value is below this."""
    leave_above: float = Field(0.10, gt=0, lt=1)
    """A column leaves when its p-value is above this."""
    count_bins: bool = True
    """Count a degree of freedom for each bin or level but one. With one a column, noise passes the tests."""
    max_columns: PositiveInt = 60
    """The selections consider this many columns, those with the most information value."""
    bins: Binning = Binning()
    """How each column is cut into bins."""

    @model_validator(mode="after")
    def _cannot_cycle(self) -> Self:
        if self.enter_below > self.leave_above:
            raise ValueError("a column could enter and leave at once. Set enter_below under leave_above")
        return self


class Regression(RegressionOptions, SelectionSettings):
    """The columns that Enter, Forward, Remove, Backward or Stepwise logistic regression keeps."""

    kind = "regression"


class WoeLogistic(RegressionOptions, ModelSettings):
    """Logistic regression on WOE, with the columns of the best of five selections."""

    kind = "woe_logistic"


class BaggedOptions(Section):
    """Pruned Gini trees, each grown on a bootstrap draw."""

    sizes: list[tuple[Annotated[int, Field(ge=2)], PositiveInt]] = Field(
        [(2, 1), (10, 3), (40, 10), (120, 40)], min_length=1
    )
    """Pairs of the fewest rows in a parent and in a child, among which cross-validation chooses."""
    max_trees: int = Field(60, ge=2)
    """The most trees for each of the five folds."""
    prune: NonNegativeFloat = 0.25
    """Prune a branch unless each of its splits removes this much Gini impurity, summed over the rows."""
    column_share: float | None = Field(None, gt=0, le=1)
    """The share of the columns that a split chooses among. By default 0.35, and less past 73 columns."""
    max_rows: int = Field(20_000, ge=100)
    """A tree draws at most this many rows."""


class BaggedTrees(BaggedOptions, ModelSettings):
    """Pruned and bagged Gini trees, with their sizes and number set by cross-validation."""

    kind = "bagged_trees"


class BoostedOptions(Section):
    """Shallow trees, each fitted to the errors of those before it."""

    rate: float = Field(0.1, gt=0, le=1)
    """The share of each tree's step that is taken."""
    depth: int = Field(4, ge=1, le=16)
    """The most splits between the root and a leaf."""
    child_rows: PositiveInt = 5
    """The fewest rows in a child. Rows that the model is already sure of count for less."""
    prune: NonNegativeFloat = 0.0
    """Prune a split that lowers the loss by less than this."""
    max_trees: PositiveInt = 400
    """The most rounds of trees. Cross-validation sets the number."""


class BoostedTrees(BoostedOptions, ModelSettings):
    """Boosted trees over all grades, with their number set by cross-validation."""

    kind = "boosted_trees"


class ClusterOptions(Section):
    """k-means++ clusters, each of which predicts the mix of its training rows."""

    max_clusters: int = Field(8, ge=2, le=200)
    """The silhouette chooses a count from 2 to this."""


class KMeans(ClusterOptions, ModelSettings):
    """k-means++ clusters, with the count chosen by silhouette."""

    kind = "k_means"


class NetworkOptions(Section):
    """One tanh hidden layer and a softmax, trained by back-propagation on cross-entropy."""

    units: Sizes = [8, 24]
    """Sizes of the hidden layer, among which held-out rows choose."""
    penalties: list[NonNegativeFloat] = Field([1.0, 20.0], min_length=1)
    """Strengths of the L2 penalty, among which held-out rows choose."""
    solver: Literal["lbfgs", "gradient"] = "lbfgs"
    """L-BFGS, or gradient steps on small batches at a rate that falls whenever progress stalls."""
    rate: PositiveFloat = 0.43
    """The first rate of the gradient steps."""
    tolerance: PositiveFloat = 0.0001
    """Training ends when the slope (L-BFGS) or the gain (gradient steps) falls below this."""
    max_passes: PositiveInt = 80
    """The most passes over the rows."""
    max_rows: int = Field(20_000, ge=100)
    """Past this many rows, the larger classes are thinned and weighted up."""


class Network(NetworkOptions, ModelSettings):
    """A back-propagation network with a tanh hidden layer."""

    kind = "network"


MEMBERS: dict[str, type[ModelSettings]] = {
    "logistic": WoeLogistic,
    "bagged": BaggedTrees,
    "boosted": BoostedTrees,
    "clusters": KMeans,
    "network": Network,
}


class Iterative(ModelSettings):
    """Members combined by least-squares weights and fed their own outputs, for as long as that gains."""

    kind = "iterative"
    members: list[MemberName] = Field(["logistic", "bagged", "boosted", "clusters", "network"], min_length=1)
    """The members to combine."""
    max_rounds: int = Field(3, ge=1, le=20)
    """The most rounds."""
    caution: NonNegativeFloat = 2.0
    """A round is kept when it lowers the squared error by more than this many standard errors."""
    judging_rows: int = Field(20_000, ge=100)
    """The most training rows on which the number of rounds is tried out."""
    logistic: RegressionOptions = RegressionOptions()
    """Logistic regression on WOE."""
    bagged: BaggedOptions = BaggedOptions()
    """Bagged Gini trees."""
    boosted: BoostedOptions = BoostedOptions()
    """Boosted trees."""
    clusters: ClusterOptions = ClusterOptions()
    """k-means++ clusters."""
    network: NetworkOptions = NetworkOptions()
    """The back-propagation network."""

    def parts(self) -> dict[str, str]:
        return {name: str(MEMBERS[name].__doc__) for name in self.members}
