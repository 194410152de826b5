"""How much the held-out loss rises when a column is shuffled."""

from dataclasses import replace

import numpy as np
import pandas as pd

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import Z
from risk_pipeline.models.shared.trees import Trees
from risk_pipeline.selection.permutation_importance_settings import PermutationImportance
from risk_pipeline.selection.shared.groups import grouped, title
from risk_pipeline.selection.shared.tree_trials import Judge, Split, log_losses
from risk_pipeline.selection.shared.verdicts import by_group


def select(sample: Sample, settings: PermutationImportance) -> Selection:
    groups, blocks = grouped(sample.X, settings.groups)
    judge = Judge(sample, groups, settings)
    random = np.random.default_rng(sample.seed)
    rises = []
    for split, trees in zip(judge.splits, judge.fit(range(len(groups))).trees, strict=True):
        shuffles = [random.permutation(len(split.held_y)) for _ in range(settings.repeats)]
        rises.append(loss_rises(trees, split, judge.owner, shuffles))
    rise, error = np.array([judge.mean(column) for column in np.concatenate(rises).T]).T
    failed = rise <= settings.errors * error
    failed[rise.argmax()] = False  # a model needs one column
    reasons = {
        int(group): f"shuffling it moves the held-out loss by {rise[group]:+.2g}, within chance"
        for group in np.flatnonzero(failed)
    }
    bars = pd.DataFrame(
        {"column": map(title, groups), "rise": rise, "low": rise - Z * error, "high": rise + Z * error}
    ).nlargest(20, "rise")
    heading = "Rise in held-out log loss when shuffled"
    blocks.append(Chart(heading, "intervals", bars, "column", ["rise"], low="low", high="high"))
    return by_group(sample, groups, reasons, {"loss_rise": rise, "standard_error": error}, blocks)


def loss_rises(trees: Trees, split: Split, owner: np.ndarray, shuffles: list[np.ndarray]) -> np.ndarray:
    """Held-out rows by groups: the mean rise in log loss when the columns that a group owns are shuffled."""
    X, y, log_odds = split.held_X, split.held_y, split.log_odds(trees, split.held_X)
    losses, shuffled = log_losses(y, log_odds), X.copy(order="F")
    rises = np.zeros((len(X), owner[-1] + 1), dtype=np.float32, order="F")
    for group in np.unique(owner[trees.feature[trees.feature >= 0]]):
        # Only the trees that split on the group can change their answer.
        own = np.flatnonzero(owner == group)
        users = replace(trees, roots=trees.roots[np.logical_or.reduceat(np.isin(trees.feature, own), trees.roots)])
        before = users.predict(X)[:, 0]
        for shuffle in shuffles:
            shuffled[:, own] = X[:, own][shuffle]
            moved = np.flatnonzero(shift := users.predict(shuffled)[:, 0] - before)
            rises[moved, group] += log_losses(y[moved], log_odds[moved] + shift[moved]) - losses[moved]
        shuffled[:, own] = X[:, own]
    return rises / len(shuffles)
