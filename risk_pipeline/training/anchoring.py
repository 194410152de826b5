"""Anchoring a fitted model's PDs to a long-run default rate, and cutting its scores into the master scale's grades."""

import math
from dataclasses import replace

import numpy as np

from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import Scale, expit, logit
from risk_pipeline.errors import UserError
from risk_pipeline.models.shared.calibration import Calibration
from risk_pipeline.scorecard.fitted_card import PointsModel
from risk_pipeline.scoring.bundle import Bundle
from risk_pipeline.workflow.schema import Workflow
from risk_pipeline.workflow.sections.scores import Reasons

MOST_ROWS = 200_000
EDGE = 1e-9  # keeps a PD that lies exactly on a bound within its grade


def anchored(bundle: Bundle, held_out: np.ndarray, known: Sample, workflow: Workflow) -> tuple[Bundle, np.ndarray]:
    """The bundle and its held-out probabilities, with all log-odds moved alike to the long-run rate.

    A card moves by whole base points, so its points, its PDs and its exports still follow from one another.
    """
    if not (workflow.master_scale and (rate := workflow.master_scale.long_run_rate)):
        return bundle, held_out
    some = known.take(np.arange(0, len(known), 1 + len(known) // MOST_ROWS))
    probability = replace(bundle, bands={"all": 0}).score_typed(some.X, Reasons(count=0))["probability"].to_numpy()
    shift = shift_to(rate, logit(probability), some.weight)
    if bundle.model.points(bundle.transformed(some.X.iloc[:1])) is not None:
        if not isinstance(bundle.model, PointsModel):
            raise UserError("master_scale.long_run_rate: this kind of card has no base points to move. Remove the key.")
        points = round(shift * bundle.scale.slope)
        bundle, shift = replace(bundle, model=bundle.model.shifted(points)), points / bundle.scale.slope
    line = bundle.calibration or Calibration(0.0, 1.0)  # for a card it serves held-out probabilities alone
    return replace(bundle, calibration=Calibration(line.intercept + shift, line.slope)), expit(logit(held_out) + shift)


def shift_to(rate: float, log_odds: np.ndarray, weight: np.ndarray) -> float:
    """What to add to the log-odds so that their mean probability is this rate."""
    from scipy.optimize import brentq

    return brentq(lambda shift: np.average(expit(log_odds + shift), weights=weight) - rate, -60, 60)


def grade_bands(workflow: Workflow, scale: Scale, whole_points: bool) -> dict[str, float]:
    """Each grade's lowest score, from the lowest up. Empty without grades."""
    grades = workflow.master_scale.grades if workflow.master_scale else {}
    if grades and workflow.points.bands:
        raise UserError("`master_scale.grades` and `points.bands` both name the bands. Keep one of them.")
    names, edges = list(grades), scale.points(logit(np.array(list(grades.values())[:-1]))).tolist()
    if scale.higher_is == "safer":
        names, edges = names[::-1], [edge - EDGE for edge in reversed(edges)]
    else:
        edges = [edge + EDGE for edge in edges]
    edges = [float(math.ceil(edge)) for edge in edges] if whole_points else edges
    return dict(zip(names, [min([0.0, *(edge - 1 for edge in edges)]), *edges], strict=False))
