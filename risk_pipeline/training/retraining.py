"""Training again on the latest rows, and a replay of what doing so every month would have been worth."""

import numpy as np
import pandas as pd

from risk_pipeline.core.cluster import spread
from risk_pipeline.core.keys import to_frame
from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Chart, Note, Table
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import Ranking
from risk_pipeline.training.fitting import training
from risk_pipeline.training.row_set import RowSet
from risk_pipeline.training.split import after_warm_up, labelled, split
from risk_pipeline.training.validation import fold_predictions
from risk_pipeline.workflow.schema import Workflow

KEPT, RETRAINED = "never retrained", "retrained monthly"


def on_latest_rows(workflow: Workflow) -> Workflow:
    """Without fixed days, the test takes the latest rows whose labels are known, and training those before."""
    return workflow.model_copy(update={"split": workflow.split.model_copy(update={"train": None, "test": None})})


def retraining_value(snapshot: Snapshot) -> Part:
    """Each month from the test on, scored by the tested model and by one trained on all that was known on its eve."""
    workflow, periods, rows = snapshot.workflow, split(snapshot).periods, after_warm_up(snapshot, labelled(snapshot))
    assert periods and rows.time is not None
    later = rows.take(rows.time >= periods.test[0])
    months = [
        month for at in np.unique(later.month) if 0 < (month := later.take(later.month == at)).y.sum() < len(month)
    ]
    if not months:
        raise UserError("retraining_value: no month from the test on has both bad and good rows.")

    def retrained(month: RowSet) -> np.ndarray:
        assert month.time is not None and rows.time is not None
        eve = month.time[0]
        return fold_predictions(
            snapshot, rows.take(rows.time < eve - np.timedelta64(workflow.gap)).as_known_at(eve), month
        )

    def replay() -> Part:
        bundle = training(snapshot).bundle(workflow.model)
        kept = [bundle.predict(to_frame(month.read(snapshot, bundle.reads, []))) for month in months]
        fresh = spread(retrained, months, "Retraining month by month")
        lines = [
            _line(snapshot.months[month.month[0]], month, *pair)
            for month, *pair in zip(months, kept, fresh, strict=True)
        ]
        table = pd.DataFrame(lines)
        means = {name: float(np.average(table[name], weights=table["bad"])) for name in table.columns[3:7]}
        summary = (
            f"Over {len(table)} months, retraining would have taken the mean AUC from {means[f'AUC, {KEPT}']:.3f} to "
            f"{means[f'AUC, {RETRAINED}']:.3f}, and average precision from {means[f'AP, {KEPT}']:.3f} to "
            f"{means[f'AP, {RETRAINED}']:.3f}."
        )
        chart = Chart("AUC by month", "line", table, "month", [f"AUC, {KEPT}", f"AUC, {RETRAINED}"])
        note = "AP is average precision. `low` and `high` are the 95% interval of the gain in AUC."
        return Part(summary, [Note(summary), chart, Table("Month by month", table, note)], means)

    return training(snapshot).study("retraining_value", rows.signature(snapshot), replay)


def _line(name: str, month: RowSet, kept: np.ndarray, retrained: np.ndarray) -> dict[str, object]:
    old, new = (Ranking(month.y, each, month.weight) for each in (kept, retrained))
    return {
        "month": name,
        "rows": len(month),
        "bad": int(month.y.sum()),
        f"AUC, {KEPT}": old.auc,
        f"AUC, {RETRAINED}": new.auc,
        f"AP, {KEPT}": old.average_precision,
        f"AP, {RETRAINED}": new.average_precision,
        **dict(zip(("gain in AUC", "low", "high"), new.lead_over(old), strict=True)),
    }
