"""Which rows train and which test."""

from typing import Annotated, Literal

from pydantic import Field

from risk_pipeline.workflow.values import Days, Duration, Section


class Split(Section):
    """The training and test rows."""

    train: Days | None = None
    """The training days, both ends included."""
    test: Days | None = None
    """The test days; by default the latest fifth of the rows whose labels are known."""
    gap: Duration | None = None
    """The least time between training and test; by default `known_after`."""
    warm_up: Duration | None = None
    """Leave the first stretch of the data, whose history is still short, out of training."""
    test_share: Annotated[float, Field(gt=0, le=0.5)] | Literal["balanced"] = 0.2
    """The share of rows that the default test takes. `balanced` is 1/(k+1), for k good rows to each bad."""
    max_rows: int = Field(2_000_000, ge=100)
    """Past this many training rows, good ones are thinned and weighted up."""
