"""Add the column that helps most, until none does."""

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.core.sample import Sample
from risk_pipeline.core.scale import logit
from risk_pipeline.progress import tracked
from risk_pipeline.selection.forward_selection_settings import ForwardSelection
from risk_pipeline.selection.shared.groups import grouped, title
from risk_pipeline.selection.shared.tree_trials import Judge, Trial, log_losses
from risk_pipeline.selection.shared.verdicts import by_group

SCOUT_TREES = 10
BATCHES = 3  # of candidates that must fail in a row before the search ends


def select(sample: Sample, settings: ForwardSelection) -> Selection:
    groups, blocks = grouped(sample.X, settings.groups)
    judge = Judge(sample, groups, settings)
    scouting = [split.data(slice(None)) for split in judge.splits]
    chosen: list[int] = []
    losses = log_losses(judge.y, logit(np.average(judge.y, weights=judge.weight)))
    path, order, gain = [], np.full(len(groups), np.nan), np.full(len(groups), np.nan)

    def shortlists() -> list[list[int]]:
        """A few trees on every column, fitted to what the chosen ones leave unexplained, rank the rest."""
        promise = judge.grown(scouting, np.arange(len(judge.owner)), SCOUT_TREES)[1]
        queue = [int(group) for group in np.argsort(-promise, kind="stable") if group not in chosen]
        return [queue[batch * settings.candidates :][: settings.candidates] for batch in range(BATCHES)]

    def best_addition(candidates: list[int]) -> tuple[int, Trial] | None:
        loss, helpful = judge.mean(losses)[0], {}
        for group in candidates:
            trial = judge.fit([*chosen, group])
            fall, error = judge.mean(losses - trial.losses)
            gain[group] = fall / loss
            if fall > max(settings.errors * error, settings.min_gain * loss) or not chosen:  # a model needs one column
                helpful[group] = trial
        return max(helpful.items(), key=lambda item: gain[item[0]], default=None)

    for number in tracked(range(1, min(settings.count, len(groups)) + 1), "Forward selection"):
        if not (best := next(filter(None, map(best_addition, shortlists())), None)):
            break
        group, (fits, _, losses, _) = best
        chosen.append(group)
        for split, data, trees in zip(judge.splits, scouting, fits, strict=True):
            data.set_base_margin(split.log_odds(trees, split.X[:, judge.columns(chosen)]))
        order[group] = number
        path.append((title(groups[group]), judge.mean(losses)[0]))

    reasons = {
        group: "never among the most promising candidates"
        if np.isnan(gain[group])
        else f"not chosen: when last tried it changed the held-out loss by {-gain[group]:+.2%}"
        for group in range(len(groups))
        if group not in chosen
    }
    steps = pd.DataFrame(path, columns=["added", "loss"])
    blocks.append(Chart("Held-out log loss after each addition", "bar", steps, "added", ["loss"]))
    return by_group(sample, groups, reasons, {"order": order, "loss_gain": gain}, blocks)
