from pydantic import NonNegativeFloat

from risk_pipeline.workflow.step import ModelSettings


class NaiveBayes(ModelSettings):
    """Gaussian naive Bayes: in each class, every column is a normal of its own."""

    kind = "naive_bayes"
    normal_scores: bool = True
    """Replace each number by the normal score of its rank, so that skewed columns fit the model."""
    pool_flags: bool = True
    """Give the flag of a level or a gap one variance in both classes, or rare levels drown all else."""
    smoothing: NonNegativeFloat = 0.3
    """The share of a column's variance that is added to its variance in each class."""
