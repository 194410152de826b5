"""The scoring model refitted on the same rows with other features, to price look-ahead and slow labels."""

import shutil
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd

from risk_pipeline.core.keys import to_frame
from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Chart, Note, Table
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.evaluation.metrics import auc, auc_difference, average_precision
from risk_pipeline.progress import tracked
from risk_pipeline.store.folder import Store
from risk_pipeline.training.fitting import training
from risk_pipeline.training.split import split
from risk_pipeline.training.validation import fold_predictions
from risk_pipeline.workflow.schema import Workflow

DELAYS = (7, 30, 60, 120)


def _predictions_under(snapshot: Snapshot, workflow: Workflow) -> np.ndarray:
    """The trial has the same rows in the same order, so the split's positions hold in it."""
    rows, scratch = split(snapshot), snapshot.store / ".scratch" / "trial"
    try:
        return fold_predictions(replace(snapshot, workflow=workflow, tables=Store(scratch)), rows.train, rows.test)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _compared(snapshot: Snapshot, title: str, baseline: str, variants: dict[str, Workflow]) -> pd.DataFrame:
    test = split(snapshot).test
    bundle = training(snapshot).bundle(snapshot.workflow.model)
    own = bundle.predict(to_frame(test.read(snapshot, bundle.reads, [])))
    training(snapshot).release()
    predictions = {baseline: own} | {
        name: _predictions_under(snapshot, variants[name]) for name in tracked(variants, title)
    }
    records = [
        (
            name,
            auc(test.y, p, test.weight),
            average_precision(test.y, p, test.weight),
            *auc_difference(test.y, p, own, test.weight),
        )
        for name, p in predictions.items()
    ]
    return pd.DataFrame(records, columns=[title, "auc", "average_precision", "auc_change", "low", "high"])


def _shown(frame: pd.DataFrame, title: str, summary: str) -> Part:
    name = frame.columns[0]
    chart = Chart(f"Change in AUC, by {name}", "intervals", frame, name, ["auc_change"], low="low", high="high")
    return Part(summary, [Note(summary), Table(title, frame), chart], frame.set_index(name).to_dict("index"))


def look_ahead_cost(snapshot: Snapshot) -> Part:
    def run() -> Part:
        workflow = snapshot.workflow
        aggregates = [
            each if each.over else each.model_copy(update={"over": "all"}) for each in workflow.history.aggregates
        ]
        history = workflow.history.model_copy(update={"whole_table": False, "aggregates": aggregates})
        frame = _compared(
            snapshot, "features", "look-ahead", {"past only": workflow.model_copy(update={"history": history})}
        )
        summary = f"AUC {frame['auc'][0]:.3f} with look-ahead, and {frame['auc'][1]:.3f} from the past alone"
        return _shown(frame, "Look-ahead against past-only, on the same rows", summary)

    return training(snapshot).study("look_ahead_cost", split(snapshot).test.signature(snapshot), run)


def label_delay_cost(snapshot: Snapshot) -> Part:
    def run() -> Part:
        workflow, variants = snapshot.workflow, {}
        for days in DELAYS:
            # Only the features of a trial are used, so this moves neither the split nor the labels.
            delays = dict.fromkeys(("known_after", "history_delay"), timedelta(days=days))
            variants[f"{days} days"] = workflow.model_copy(update={"label": workflow.label.model_copy(update=delays)})
        frame = _compared(snapshot, "label delay", "as set", variants)
        summary = "AUC " + ", ".join(f"{row.auc:.3f} at {row[1]}" for row in frame[1:].itertuples())
        return _shown(frame, "What a delay in labels costs, with the same training and test rows", summary)

    return training(snapshot).study("label_delay_cost", split(snapshot).test.signature(snapshot), run)
