"""Validation schemes, in which each fold refits all that is fitted."""

import numpy as np

from risk_pipeline.core.cluster import spread
from risk_pipeline.core.outcomes import Part
from risk_pipeline.evaluation import schemes
from risk_pipeline.pipeline.session import Session
from risk_pipeline.pipeline.training.chosen import Chosen
from risk_pipeline.pipeline.training.fitting import Fitting, training
from risk_pipeline.pipeline.training.split import after_warm_up, labelled
from risk_pipeline.tables.keys import to_frame


def fold_predictions(session: Session, train: Chosen, test: Chosen) -> np.ndarray:
    """The scoring model's probabilities on `test`, with every step fitted on `train` alone."""
    workflow = session.workflow
    bundle = Fitting(session, train.at_most(workflow.split.max_rows, workflow.seed)).bundle(workflow.model)
    return bundle.predict(to_frame(test.read(session, None, session.layout.context)))


def validated(session: Session, scheme: str) -> Part:
    workflow, rows = session.workflow, after_warm_up(session, labelled(session))

    def run() -> Part:
        time = None if rows.time is None else session.clock.local(rows.time)
        folds = schemes.folds(scheme, workflow.validation, time, rows.y, workflow.gap, rows.group, workflow.seed)
        reopen = session.anew()

        def predicted(fold: schemes.Fold) -> np.ndarray:
            train, test = rows.take(fold.train), rows.take(fold.test)
            if test.time is not None and not fold.looks_ahead:
                train = train.as_known_at(test.time[0])
            return fold_predictions(reopen(), train, test)

        predictions = spread(predicted, folds, f"{scheme} folds")
        return schemes.summary(scheme, folds, predictions, rows.y, rows.weight)

    return training(session).study(
        f"validation.{scheme}", [rows.signature(session), workflow.settings("validation", "split")], run
    )
