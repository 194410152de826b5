from risk_pipeline.workflow.step import SelectionSettings


class FillMean(SelectionSettings):
    """The training means that fill missing numbers, in training and in scoring."""

    kind = "fill_mean"
    rounded: bool = False
    """Round each mean to a whole number, as the published scorecard does."""
