from pydantic import Field

from risk_pipeline.workflow.step import ModelSettings
from risk_pipeline.workflow.values import Section


class ClusterOptions(Section):
    """k-means++ clusters, each of which predicts the mix of its training rows."""

    max_clusters: int = Field(8, ge=2, le=200)
    """The silhouette chooses a count from 2 to this."""


class KMeans(ClusterOptions, ModelSettings):
    """k-means++ clusters, with the count chosen by silhouette."""

    kind = "k_means"
