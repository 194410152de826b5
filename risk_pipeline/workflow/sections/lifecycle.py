"""How versions replace each other."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from risk_pipeline.workflow.values import Cron, Section, as_list

Measure = Literal["auc", "average_precision", "ks", "accuracy"]


class Promotion(Section):
    """The gate that a new version must pass before it replaces the one that scores."""

    measures: Annotated[list[Measure], BeforeValidator(as_list, json_schema_input_type=list[Measure] | Measure)] = (
        Field(["auc", "average_precision", "accuracy"], min_length=1)
    )
    """A version that is clearly worse in any of these is held back. `accuracy` counts where both give grades."""


class Retraining(Section):
    """Training again on the latest rows whose labels are known."""

    schedule: Cron = "0 3 1 * *"
    """When the job `NAME_retrain` runs, as a cron line. Its schedule starts switched off."""
    refit: bool = True
    """Once the new model has passed the gate, fit it again with the test rows, which are the latest."""
