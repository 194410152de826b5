from risk_pipeline.workflow.step import SelectionSettings


class Duplicates(SelectionSettings):
    """The columns that do not repeat an earlier one."""

    kind = "duplicates"
    rows: bool = False
    """Also train on only the first of the rows that agree in every column and in the label."""
