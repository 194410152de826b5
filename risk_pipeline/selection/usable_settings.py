from risk_pipeline.workflow.step import SelectionSettings
from risk_pipeline.workflow.values import ColumnNames


class Usable(SelectionSettings):
    """The columns that are not empty, constant or id-like."""

    kind = "usable"
    accept: ColumnNames = []
    """Columns to keep although they look like ids or counters."""
