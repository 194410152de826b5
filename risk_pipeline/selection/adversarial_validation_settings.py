from typing import Literal

from pydantic import Field

from risk_pipeline.selection.shared.options import JudgedByTrees


class AdversarialValidation(JudgedByTrees):
    """The columns left when a model can no longer tell later rows from earlier ones."""

    kind = "adversarial_validation"
    against: Literal["latest", "scoring"] = "latest"
    """The later rows: the last third of training, or the unlabelled scoring rows."""
    above: float = Field(0.7, gt=0.5, lt=1)
    """Columns go while the AUC of telling the two apart is above this."""
    max_share: float = Field(0.25, gt=0, lt=1)
    """The greatest share of the columns that may go."""

    @property
    def sees_scoring_rows(self) -> bool:
        return self.against == "scoring"
