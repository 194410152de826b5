"""The test rows in parts: by time, and by new and returning clients."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, ReportBlock
from risk_pipeline.evaluation.evidence import Evidence, Finding
from risk_pipeline.evaluation.figures import Record, bounded, by, summary, table


def _parts(keys: np.ndarray) -> Iterator[tuple[np.generic, np.ndarray]]:
    return ((key, np.flatnonzero(keys == key)) for key in np.sort(pd.unique(keys)))


def _by_time(evidence: Evidence, key: str, periods: np.ndarray) -> list[Record]:
    parts = _parts(periods.view(np.int64))
    return [{key: str(periods[rows[0]])} | summary(evidence.ranking.take(rows)) for _, rows in parts]


def over_time(evidence: Evidence) -> Finding:
    time = evidence.test.time
    if time is None or not len(time):
        return Finding()
    days = time.astype("datetime64[D]")
    shown = months = _by_time(evidence, "month", days.astype("datetime64[M]"))
    unit, elapsed = "month", (days - days.min()).astype(np.int64)
    if len(months) < 4:  # too few points for a line
        unit, length = ("week", 7) if elapsed.max() > 20 else ("day", 1)
        shown = _by_time(evidence, unit, days - elapsed % length)
    frame = bounded(unit, (record[unit] for record in shown), "AUC", [record["auc"] for record in shown])
    frame = frame.assign(observed=[r["bad_rate"] for r in shown], predicted=[r["predicted"] for r in shown])
    rates = ["observed", "predicted"]
    charts: list[ReportBlock] = [
        Chart(f"AUC by {unit}", "line", frame, unit, ["AUC"], low="low", high="high"),
        Chart(f"Bad rate by {unit}", "line", frame, unit, rates, percent=rates),
    ]
    return Finding(
        [*charts * (len(shown) > 1), table("By month", months, fold=len(shown) > 1 or None)],
        {"by_month": by("month", months)},
    )


def clients(evidence: Evidence) -> Finding:
    if evidence.returning is None:
        return Finding()
    returning = np.asarray(evidence.returning, dtype=bool)
    parts = {"new": ~returning, "returning": returning}
    records = [{"clients": name} | summary(evidence.ranking.take(rows)) for name, rows in parts.items()]
    note = "A returning client is one that the training rows hold."
    return Finding([table("New and returning clients", records, note)], {"by_client": by("clients", records)})
