from risk_pipeline.workflow.step import SelectionSettings


class FillMean(SelectionSettings):
    """The training means that fill missing numbers, in training and in scoring."""

    kind = "fill_mean"
