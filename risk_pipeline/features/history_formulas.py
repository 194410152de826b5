"""Features that are SQL expressions over history features."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from risk_pipeline.errors import UserError
from risk_pipeline.features.derive import evaluate_all
from risk_pipeline.features.plans import Formula


def formula_values(
    formulas: list[Formula], rows: pa.Table, histories: Mapping[str, np.ndarray], zone: str
) -> dict[str, np.ndarray]:
    """As float32, with NaN where a formula has no value."""
    given = {name: rows[name] for each in formulas for name in each.columns}
    given |= {f.name: pa.array(histories[f.name], from_pandas=True) for each in formulas for f in each.features}
    expressions = {f"history.derive.{each.name}": each.sql for each in formulas}
    results = evaluate_all(expressions, pa.table(given or {"_": pa.nulls(len(rows))}), zone)
    found = {}
    for formula, values in zip(formulas, results, strict=True):
        if values.type not in (pa.int64(), pa.float64()):
            raise UserError(f"history.derive.{formula.name}: it must give a number, or true or false, for each row.")
        with np.errstate(over="ignore"):
            numbers = values.to_numpy().astype(np.float32)
        found[formula.name] = np.where(np.isinf(numbers), np.float32("nan"), numbers)
    return found
