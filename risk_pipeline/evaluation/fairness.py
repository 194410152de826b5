"""How the policy treats each protected group, counting every scored row, labelled or not."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from risk_pipeline.core.report_blocks import Note, ReportBlock
from risk_pipeline.core.types import Types
from risk_pipeline.evaluation.decided import Decided
from risk_pipeline.evaluation.drift import Histogram
from risk_pipeline.evaluation.evidence import Finding
from risk_pipeline.evaluation.figures import Record, by, table
from risk_pipeline.evaluation.metrics import decision_rates, mean, ratio, share

MOST_CODES = 10  # a protected column with more distinct numbers is binned
ENOUGH_ROWS = 30  # for a group to set the standard
FOUR_FIFTHS = 0.8


def fairness(decided: Decided) -> Finding:
    blocks: list[ReportBlock] = []
    metrics = {}
    for name in decided.workflow.protected:
        groups = _groups(decided.context[name])
        records: list[Record] = [{"group": group} | _treatment(decided, rows) for group, rows in groups]
        large = [record for record in records if record["rows"] >= ENOUGH_ROWS]
        best = float(np.nanmax([0, *(record["approved"].value for record in large)]))
        for record in records:
            record["approval_ratio"] = ratio(record["approved"].value, best)
        for record in large:
            if record["approved"].high < FOUR_FIFTHS * best:
                text = f"Rows whose {name} is '{record['group']}' are approved {record['approval_ratio']:.2f}"
                blocks.append(Note(f"{text} times as often as the most approved group: under four fifths.", True))
        note = (
            "Approvals are of all scored rows, under the policy in force. The other figures are of labelled rows:"
            " false alarms are good rows flagged, and misses are bad rows let through."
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
    labels, bins = histogram.labels(), histogram.bins_of(column)
    return ((labels[int(at)], bins == at) for at in np.unique(bins))


def _treatment(decided: Decided, rows: np.ndarray) -> Record:
    ranking = decided.ranking(rows)
    rates = decision_rates(ranking.y, decided.flagged[rows & decided.known], ranking.weight)
    return {
        "rows": int(rows.sum()),
        "labelled": len(ranking.y),
        "bad_rate": ranking.bad_rate.value,
        "predicted": mean(ranking.p, ranking.weight),
        "auc": ranking.auc,
        "false_alarm_rate": rates["false_alarm_rate"],
        "miss_rate": rates["miss_rate"],
        "approved": share(~decided.flagged, decided.weight * rows, decided.cluster),
    }
