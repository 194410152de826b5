"""The scoring model refitted on the same rows with other features, to price look-ahead and slow labels."""

import shutil
from datetime import timedelta

import numpy as np
import pandas as pd

from risk_pipeline.core.exhibits import Chart, Note, Table
from risk_pipeline.core.outcomes import Part
from risk_pipeline.evaluation.metrics import auc, auc_difference, average_precision
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.store import Store
from risk_pipeline.pipeline.training.fitting import training
from risk_pipeline.pipeline.training.split import split
from risk_pipeline.pipeline.training.validation import fold_predictions
from risk_pipeline.progress import tracked
from risk_pipeline.tables.keys import to_frame
from risk_pipeline.workflow.schema import Workflow

DELAYS = (7, 30, 60, 120)


def _predictions_under(session: Session, workflow: Workflow) -> np.ndarray:
    """The trial has the same rows in the same order, so the split's positions hold in it."""
    rows, scratch = split(session), session.store / ".scratch" / "trial"
    try:
        return fold_predictions(Session(session.project, session.name, workflow, Store(scratch)), rows.train, rows.test)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _compared(session: Session, title: str, baseline: str, variants: dict[str, Workflow]) -> pd.DataFrame:
    test = split(session).test
    bundle = training(session).bundle(session.workflow.model)
    own = bundle.predict(to_frame(test.read(session, None, session.layout.context)))
    training(session).release()
    predictions = {baseline: own} | {
        name: _predictions_under(session, variants[name]) for name in tracked(variants, title)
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


def look_ahead_cost(session: Session) -> Part:
    def run() -> Part:
        workflow = session.workflow
        aggregates = [
            each if each.over else each.model_copy(update={"over": "all"}) for each in workflow.history.aggregates
        ]
        history = workflow.history.model_copy(update={"whole_table": False, "aggregates": aggregates})
        frame = _compared(
            session, "features", "look-ahead", {"past only": workflow.model_copy(update={"history": history})}
        )
        summary = f"AUC {frame['auc'][0]:.3f} with look-ahead, and {frame['auc'][1]:.3f} from the past alone"
        return _shown(frame, "Look-ahead against past-only, on the same rows", summary)

    return training(session).study("look_ahead_cost", split(session).test.signature(session), run)


def label_delay_cost(session: Session) -> Part:
    def run() -> Part:
        workflow, variants = session.workflow, {}
        for days in DELAYS:
            # Only the features of a trial are used, so this moves neither the split nor the labels.
            delays = dict.fromkeys(("known_after", "history_delay"), timedelta(days=days))
            variants[f"{days} days"] = workflow.model_copy(update={"label": workflow.label.model_copy(update=delays)})
        frame = _compared(session, "label delay", "as set", variants)
        summary = "AUC " + ", ".join(f"{row.auc:.3f} at {row[1]}" for row in frame[1:].itertuples())
        return _shown(frame, "What a delay in labels costs, with the same training and test rows", summary)

    return training(session).study("label_delay_cost", split(session).test.signature(session), run)
