"""The figures that many tables share, and their wording. Keys are those of metrics.json."""

import math
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Table, heading
from risk_pipeline.evaluation.metrics import Estimate, Ranking, mean

SHARES = {
    *("share", "bad_rate", "predicted", "precision", "recall", "accuracy", "miss_rate", "false_alarm_rate"),
    *("flagged", "approved", "budget", "missing"),
}
Record = dict[str, Any]


def summary(ranking: Ranking) -> Record:
    return {
        "rows": len(ranking.y),
        "bad": int(ranking.y.sum()),
        "bad_rate": ranking.bad_rate.value,
        "predicted": mean(ranking.p, ranking.weight),
        "auc": ranking.estimate("auc"),
        "average_precision": ranking.average_precision if ranking.has_both else math.nan,
        "ks": ranking.ks,
    }


def words(value: float, form: str = ".3f") -> str:
    return "–" if math.isnan(value) else format(value, f"z{form}")


def fine_form(estimate: Estimate) -> str:
    """Three decimals, or as many as it takes to tell the interval's ends apart."""
    width = estimate.high - estimate.low
    return f".{min(math.ceil(-math.log10(width / 2)), 6)}f" if 0 < width < 0.002 else ".3f"


def between(estimate: Estimate, form: str = "") -> str:
    form = form or fine_form(estimate)
    return "–" if math.isnan(estimate.low) else f"{estimate.low:z{form}} to {estimate.high:z{form}}"


def share_form(value: float) -> str:
    return ".2%" if value < 0.05 else ".1%"


def table(
    title: str, records: list[Record], note: str = "", shares: tuple[str, ...] = (), fold: bool | None = None
) -> Table:
    """Records as a table. An `Estimate` becomes a column of values and one of intervals."""
    columns, percent = {}, SHARES.union(shares)
    for key in records[0] if records else ():
        values = [record[key] for record in records]
        if isinstance(values[0], Estimate):
            form = share_form(max(value.value for value in values)) if key in percent else ""
            columns[heading(key)] = [value.value for value in values]
            columns[f"{heading(key)} interval"] = [between(value, form) for value in values]
        else:
            columns[heading(key)] = values
    return Table(title, pd.DataFrame(columns), note, sorted(set(map(heading, percent)) & set(columns)), fold)


def bounded(x: str, places: Any, y: str, estimates: list[Estimate]) -> pd.DataFrame:
    """A frame for a chart with `low` and `high`."""
    values, low, high = np.array(estimates, dtype=np.float64).reshape(-1, 3).T
    return pd.DataFrame({x: list(places), y: values, "low": low, "high": high})


def by(key: str, records: list[Record]) -> dict[str, Record]:
    return {record[key]: {k: v for k, v in record.items() if k != key} for record in records}


def estimate_in(figures: Record, key: str) -> Estimate:
    """An estimate back from what `plain` made of it."""
    return Estimate(*np.array([figures[key], *figures["intervals"][key]], float).tolist())


def plain(value: Any) -> Any:
    """JSON values with None for NaN. Beside an `Estimate`'s value goes `intervals: {KEY: [low, high]}`."""
    if isinstance(value, dict):
        intervals = {key: list(item[1:]) for key, item in value.items() if isinstance(item, Estimate)}
        items = {str(key): plain(item.value if key in intervals else item) for key, item in value.items()}
        return items | {"intervals": plain(intervals)} if intervals else items
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
