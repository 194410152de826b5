from risk_pipeline.selection.shared.options import Patterns
from risk_pipeline.workflow.step import SelectionSettings


class Columns(SelectionSettings):
    """The columns that the workflow lists."""

    kind = "columns"
    keep: Patterns | None = None
    """Names or globs to keep; by default all."""
    among: Patterns = ["*"]
    """The columns that `keep` chooses from. Others pass."""
    drop: Patterns = []
    """Names or globs to drop."""
