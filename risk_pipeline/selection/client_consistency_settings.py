from pydantic import Field

from risk_pipeline.workflow.step import SelectionSettings


class ClientConsistency(SelectionSettings):
    """The columns that still predict for clients whom training has not seen."""

    kind = "client_consistency"
    errors: float = Field(2, ge=0)
    """By how many standard errors a column's AUC on unseen clients must exceed 0.5."""
    min_auc: float = Field(0.55, ge=0.5, lt=1)
    """Columns weaker than this on seen clients have nothing to lose, and pass."""
