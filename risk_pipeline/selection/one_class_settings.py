from risk_pipeline.workflow.step import SelectionSettings


class OneClass(SelectionSettings):
    """The training rows that are in no category whose rows are all good or all bad."""

    kind = "one_class"
