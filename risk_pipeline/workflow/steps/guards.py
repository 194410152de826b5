"""The two selection steps that every workflow begins with."""

from risk_pipeline.workflow.step import SelectionSettings
from risk_pipeline.workflow.values import ColumnNames


class Usable(SelectionSettings):
    """The columns that are not empty, constant or id-like."""

    kind = "usable"


class Leaks(SelectionSettings):
    """How well each column predicts alone, to catch those that give the label away."""

    kind = "leaks"
    accept: ColumnNames = []
    """Columns that are known at scoring time, however well they predict."""
