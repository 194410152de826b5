"""Validation schemes, in which each fold refits all that is fitted."""

import numpy as np

from risk_pipeline.core.cluster import spread
from risk_pipeline.core.keys import to_frame
from risk_pipeline.core.outcomes import Part
from risk_pipeline.core.report_blocks import Note
from risk_pipeline.dataset.snapshot import Snapshot
from risk_pipeline.errors import UserError
from risk_pipeline.evaluation import schemes
from risk_pipeline.training.fitting import Fitting, training
from risk_pipeline.training.row_set import RowSet
from risk_pipeline.training.sampling import read_features
from risk_pipeline.training.split import after_warm_up, labelled


def fold_predictions(snapshot: Snapshot, train: RowSet, test: RowSet) -> np.ndarray:
    """The scoring model's probabilities on `test`, with every step fitted on `train` alone."""
    workflow = snapshot.workflow
    bundle = Fitting(snapshot, train.at_most(workflow.split.max_rows, workflow.seed)).bundle(workflow.model)
    return bundle.predict(to_frame(read_features(snapshot, test, bundle.reads)))


def validated(snapshot: Snapshot, scheme: str) -> Part:
    workflow, rows = snapshot.workflow, after_warm_up(snapshot, labelled(snapshot))

    def run() -> Part:
        time = None if rows.time is None else snapshot.clock.local(rows.time)
        try:
            folds = schemes.folds(scheme, workflow.validation, time, rows.y, workflow.gap, rows.group, workflow.seed)
        except UserError as error:
            if not workflow.published:
                raise
            # A published method brings its schemes along, and they should not keep a shorter table from running.
            return Part(None, [Note(str(error), warning=True)], {}, "not run: too few labelled months")

        def predicted(fold: schemes.Fold) -> np.ndarray:
            train, test = rows.take(fold.train), rows.take(fold.test)
            if test.time is not None and not fold.looks_ahead:
                train = train.as_known_at(test.time[0])
            return fold_predictions(snapshot, train, test)

        predictions = spread(predicted, folds, f"{scheme} folds")
        return schemes.summary(scheme, folds, predictions, rows.y, rows.weight)

    return training(snapshot).study(
        f"validation.{scheme}", [rows.signature(snapshot), workflow.settings("validation", "split")], run
    )
