"""Making the monitoring reference that a version keeps."""

from dataclasses import replace

import numpy as np

from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import Ranking
from risk_pipeline.monitoring.card_drift import card_lines
from risk_pipeline.monitoring.effects import UsualPoints
from risk_pipeline.monitoring.reference import Reference, reference
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.training.fitting import Fitting
from risk_pipeline.training.row_set import RowSet
from risk_pipeline.training.sampling import as_sample
from risk_pipeline.training.scored_rows import stored_rows, with_unlabelled

MOST_ROWS = 200_000  # of those that are read again
FEWEST_UNSEEN = 300  # rows that can show how a version's scores usually spread


def tested_reference(
    fitting: Fitting, bundle: Bundle, test: Sample, probability: np.ndarray, tested: Ranking
) -> Reference:
    """`test` holds all scored rows of the test period, and `tested` the labelled ones among them."""
    return _reference(fitting, bundle, _training_period(fitting), test, probability).with_test(tested)


def refit_reference(fitting: Fitting, bundle: Bundle, parent: Reference) -> Reference:
    """A refit is another model, with scores of its own. The rows too recent to be trained on show how they spread."""
    train = unseen = _training_period(fitting)
    if fitting.rows.time is not None:
        later = stored_rows(fitting.snapshot, fitting.rows.time[-1] + np.timedelta64(1, "us"))[0]
        unseen = _read(fitting, later) if len(later) >= FEWEST_UNSEEN else train
    probability = bundle.probability_and_points(bundle.transformed(unseen.X))[0]
    return _reference(fitting, bundle, train, unseen, probability).with_test_of(parent)


def _reference(fitting: Fitting, bundle: Bundle, train: Sample, unseen: Sample, probability: np.ndarray) -> Reference:
    if not fitting.workflow.is_monitored:
        return reference(train, [], unseen, probability)
    assert fitting.sample.time is not None
    usual = reference(train, list(bundle.types.levels), unseen, probability)
    points, lines = UsualPoints.of(bundle, train.X, train.weight), card_lines(bundle, train.X, train.weight)
    return replace(usual, points=points, lines=lines, trained_until=str(fitting.sample.time.max()))


def _training_period(fitting: Fitting) -> Sample:
    if not fitting.workflow.is_monitored:
        return fitting.sample
    rows, given = with_unlabelled(fitting.snapshot, fitting.rows)
    return fitting.sample if given.all() else _read(fitting, rows)


def _read(fitting: Fitting, rows: RowSet) -> Sample:
    return as_sample(fitting.snapshot, rows.take(slice(None, None, len(rows) // MOST_ROWS + 1)), fitting.typing)[0]
