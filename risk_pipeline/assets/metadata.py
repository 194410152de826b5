"""A step's result, as an asset's page shows it."""

import math
from collections.abc import Collection
from typing import Any

from risk_pipeline.core.report_blocks import Table
from risk_pipeline.evaluation.figures import plain
from risk_pipeline.pipeline.node import Result
from risk_pipeline.reports.markdown import markdown


def values(figures: dict[str, Any]) -> dict[str, Any]:
    """Dagster plots plain numbers over time, and refuses NumPy's."""
    return {
        name: value
        for name, value in plain(figures).items()
        if value is not None and not (isinstance(value, float) and not math.isfinite(value))
    }


def metadata(result: Result, look_ahead: str | None, row_keys: Collection[str]) -> dict[str, Any]:
    """A table that has one of `row_keys` lists rows or people, and is left out: erasure does not reach the page."""
    shown = {"summary": result.summary + " (look-ahead)" * bool(look_ahead)}
    if result.path:
        shown["path"] = str(result.path)
    blocks = [
        each for each in result.blocks if not (isinstance(each, Table) and any(map(each.frame.__contains__, row_keys)))
    ]
    if blocks:
        shown["details"] = markdown(blocks, look_ahead)
    return shown | values(result.figures) | ({"dagster/column_schema": result.schema} if result.schema else {})
