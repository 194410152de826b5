"""Add the column that helps most, until none does."""

import numpy as np
import pandas as pd

from risk_pipeline.core.exhibits import Chart
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.progress import tracked
from risk_pipeline.selection.groups import grouped, title
from risk_pipeline.selection.judge import Judge
from risk_pipeline.selection.verdicts import by_group
from risk_pipeline.workflow.steps.column_sets import ForwardSelection

SCOUT_TREES = 10
BATCHES = 3  # of candidates that must fail in a row before the search ends


def select(sample: Sample, settings: ForwardSelection) -> Selection:
    groups, exhibits = grouped(sample.X, settings.groups)
    judge = Judge(sample, groups, settings)
    everything = range(len(groups))
    all_columns = judge.data(everything)
    chosen: list[int] = []
    losses = judge.losses()
    path, order, gain = [], np.full(len(groups), np.nan), np.full(len(groups), np.nan)

    def best_addition(candidates: list[int]) -> tuple[int, np.ndarray, np.ndarray] | None:
        loss, best = judge.mean(losses)[0], None
        for group in candidates:
            trial = [*chosen, group]
            booster = judge.fit(trial)
            trial_losses = judge.losses(judge.log_odds(booster, trial))
            fall, error = judge.mean(losses - trial_losses)
            gain[group] = fall / loss
            helps = fall > max(error, settings.min_gain * loss) or not chosen  # a model needs one column
            if helps and (best is None or gain[group] > gain[best[0]]):
                best = group, trial_losses, judge.log_odds(booster, trial, held=False)
        return best

    for number in tracked(range(1, min(settings.count, len(groups)) + 1), "Forward selection"):
        # A few trees on every column, fitted to what the chosen ones leave unexplained, shortlist the next.
        promise = judge.gains(judge.train(all_columns, SCOUT_TREES), everything)
        queue = [int(group) for group in np.argsort(-promise, kind="stable") if group not in chosen]
        size = settings.candidates
        batches = (queue[start : start + size] for start in range(0, BATCHES * size, size))
        if not (best := next(filter(None, map(best_addition, batches)), None)):
            break
        group, losses, log_odds = best
        all_columns.set_base_margin(log_odds)
        chosen.append(group)
        order[group] = number
        path.append((title(groups[group]), judge.mean(losses)[0]))

    reasons = {
        group: "never among the most promising candidates"
        if np.isnan(gain[group])
        else f"not chosen: when last tried it changed the held-out loss by {-gain[group]:+.2%}"
        for group in everything
        if group not in chosen
    }
    steps = pd.DataFrame(path, columns=["added", "loss"])
    exhibits.append(Chart("Held-out log loss after each addition", "bar", steps, "added", ["loss"]))
    return by_group(sample, groups, reasons, {"order": order, "loss_gain": gain}, exhibits)
