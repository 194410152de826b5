"""A stage's result, in the forms that Dagster's UI draws."""

import math
from typing import Any

import dagster as dg

from risk_pipeline.evaluation.figures import plain
from risk_pipeline.pipeline.node import Result
from risk_pipeline.reports.markdown import markdown


def values(figures: dict[str, Any]) -> dict[str, Any]:
    """Dagster plots plain numbers over time, and refuses NumPy's."""
    return {
        name: dg.MetadataValue.json(value) if isinstance(value, dict | list) else value
        for name, value in plain(figures).items()
        if value is not None and not (isinstance(value, float) and not math.isfinite(value))
    }


def metadata(result: Result, look_ahead: str | None) -> dict[str, Any]:
    shown = {"summary": result.summary + " (look-ahead)" * bool(look_ahead)} | values(result.figures)
    if result.blocks:
        shown["details"] = dg.MetadataValue.md(markdown(result.blocks, look_ahead))
    if result.schema:
        columns = [dg.TableColumn(name, kind, words or None) for name, (kind, words) in result.schema.items()]
        shown["dagster/column_schema"] = dg.TableSchema(columns)
    if result.path:
        shown["path"] = dg.MetadataValue.path(result.path)
    return shown
