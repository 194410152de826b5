"""The test rows in parts: by time, by new and returning clients, and by protected group."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Chart, Note, ReportBlock
from risk_pipeline.core.types import Types
from risk_pipeline.evaluation.drift import Histogram
from risk_pipeline.evaluation.evidence import Evidence, Finding
from risk_pipeline.evaluation.figures import Record, bounded, by, summary, table
from risk_pipeline.evaluation.metrics import decision_rates, ratio, share

MOST_CODES = 10  # a protected column with more distinct numbers is binned
ENOUGH_ROWS = 30  # for a group to set the standard
FOUR_FIFTHS = 0.8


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
    return Finding([*charts * (len(shown) > 1), table("By month", months)], {"by_month": by("month", months)})


def clients(evidence: Evidence) -> Finding:
    if evidence.returning is None:
        return Finding()
    returning = np.asarray(evidence.returning, dtype=bool)
    parts = {"new": ~returning, "returning": returning}
    records = [{"clients": name} | summary(evidence.ranking.take(rows)) for name, rows in parts.items()]
    note = "A returning client is one that the training rows hold."
    return Finding([table("New and returning clients", records, note)], {"by_client": by("clients", records)})


def protected(evidence: Evidence) -> Finding:
    blocks: list[ReportBlock] = []
    metrics = {}
    for name in evidence.workflow.protected:
        records: list[Record] = [
            {"group": group} | _treatment(evidence, rows) for group, rows in _groups(evidence.column(name))
        ]
        large = [record for record in records if record["rows"] >= ENOUGH_ROWS]
        best = float(np.nanmax([0, *(record["approved"].value for record in large)]))
        for record in records:
            record["approval_ratio"] = ratio(record["approved"].value, best)
        for record in large:
            if record["approved"].high < FOUR_FIFTHS * best:
                text = f"Rows whose {name} is '{record['group']}' are approved {record['approval_ratio']:.2f}"
                blocks.append(Note(f"{text} times as often as the most approved group: under four fifths.", True))
        note = (
            "At the cut-off. False alarms are good rows flagged, and misses are bad rows let through."
            f" The ratio is to the most approved group of {ENOUGH_ROWS} rows or more."
        )
        blocks.append(table(f"By {name}", records, note))
        metrics[name] = by("group", records)
    return Finding(blocks, {"protected": metrics} if metrics else {})


def _groups(column: pd.Series) -> Iterator[tuple[str, np.ndarray]]:
    if pd.api.types.is_datetime64_any_dtype(column):
        column = column.dt.year
    if not pd.api.types.is_numeric_dtype(column) or column.nunique() <= MOST_CODES:
        frame = column.astype("category").to_frame("group")
        column = Types.fit(frame).impose(frame)["group"]
    histogram = Histogram.of(column, bins=5)
    labels = histogram.labels()
    return ((labels[int(at)], rows) for at, rows in _parts(histogram.bins_of(column)))


def _treatment(evidence: Evidence, rows: np.ndarray) -> Record:
    ranking, flagged = evidence.ranking.take(rows), evidence.flagged[rows]
    figures, rates = summary(ranking), decision_rates(ranking.y, flagged, ranking.weight)
    return (
        {key: figures[key] for key in ("rows", "bad_rate", "predicted")}
        | {"auc": ranking.auc}
        | {key: rates[key] for key in ("false_alarm_rate", "miss_rate")}
        | {"approved": share(~flagged, ranking.weight, ranking.cluster)}
    )
