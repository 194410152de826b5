from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from risk_pipeline.recipes.iterative.bagged_trees_settings import BaggedOptions, BaggedTrees
from risk_pipeline.recipes.iterative.boosted_trees_settings import BoostedOptions, BoostedTrees
from risk_pipeline.recipes.iterative.k_means_settings import ClusterOptions, KMeans
from risk_pipeline.recipes.iterative.network_settings import Network, NetworkOptions
from risk_pipeline.recipes.iterative.woe_logistic_settings import WoeLogistic
from risk_pipeline.scorecard.regression_settings import RegressionOptions
from risk_pipeline.workflow.step import ModelSettings

MemberName = Literal["logistic", "bagged", "boosted", "clusters", "network"]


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
    max_rounds: PositiveInt | Literal["unlimited"] = 3
    """The most rounds. The loop ends earlier, at the first round that does not gain."""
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
        members = {name: str(MEMBERS[name].__doc__) for name in self.members}
        return members | {"rounds": "Each round's members, weights and errors, and the number of rounds to keep."}
