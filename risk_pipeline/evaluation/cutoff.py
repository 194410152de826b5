"""The probability from which a row is flagged, and what that decision costs."""

import numpy as np

from risk_pipeline.errors import UserError
from risk_pipeline.evaluation.metrics import Ranking, weights
from risk_pipeline.workflow.sections.evaluation import Costs, Evaluation


def at_stake(amount: np.ndarray) -> np.ndarray:
    """A missing amount or a refund puts no money at risk."""
    amount = np.asarray(amount, dtype=np.float64)
    return np.where(np.isfinite(amount) & (amount > 0), amount, 0)


def row_costs(y: np.ndarray, amount: np.ndarray | None, costs: Costs) -> tuple[np.ndarray, np.ndarray]:
    """What each row costs when it is let through, and when it is flagged."""
    if amount is None and costs.needs_amount:
        raise UserError("evaluation.costs has a share of the amount. Name the money column with `amount`.")
    money = 0 if amount is None else at_stake(amount)
    passed = np.where(y, costs.missed_bad + costs.missed_bad_share * money, 0)
    return passed, costs.review + np.where(y, 0, costs.refused_good + costs.refused_good_share * money)


def cost_curve(ranking: Ranking, amount: np.ndarray | None, costs: Costs) -> np.ndarray:
    """The total cost of flagging nothing, then of flagging down to each of the ranking's thresholds."""
    passed, flagged = (cost * ranking.weight for cost in row_costs(ranking.y, amount, costs))
    return passed.sum() + np.append(0, np.bincount(ranking.step, flagged - passed).cumsum())


def choose_cutoff(
    y: np.ndarray, p: np.ndarray, weight: np.ndarray | None, amount: np.ndarray | None, settings: Evaluation
) -> float:
    """The cheapest cut-off, or without costs the one with the best F1. Rows are flagged at `p >= cutoff`.

    `p` holds predictions for rows that the model did not see, and NaN for the others.
    """
    known = ~np.isnan(p)
    ranking = Ranking(y[known], p[known], weights(weight, len(y))[known])
    if not ranking.has_both:
        return 0.5
    if settings.costs:
        steps = cost_curve(ranking, None if amount is None else amount[known], settings.costs).argmin()
    else:
        steps = 1 + (ranking.caught / (ranking.caught + ranking.refused + ranking.all_bad)).argmax()
    # Halfway to the next row, so that rounding moves no row across the cut-off.
    bounds = np.concatenate([[1], ranking.thresholds, [0]])
    return float(max((bounds[steps] + bounds[steps + 1]) / 2, np.nextafter(bounds[steps + 1], 2)))
