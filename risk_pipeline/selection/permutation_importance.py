"""How much the held-out loss rises when a column is shuffled."""

import json

import numpy as np
import pandas as pd
import xgboost

from risk_pipeline.core.compiled import compiled, in_threads
from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Chart
from risk_pipeline.core.sample import Sample
from risk_pipeline.evaluation.metrics import Z
from risk_pipeline.selection.permutation_importance_settings import PermutationImportance
from risk_pipeline.selection.shared.groups import grouped, title
from risk_pipeline.selection.shared.tree_trials import Judge, log_losses, margins
from risk_pipeline.selection.shared.verdicts import by_group

BLOCK_ROWS = 4096


def select(sample: Sample, settings: PermutationImportance) -> Selection:
    groups, blocks = grouped(sample.X, settings.groups)
    judge = Judge(sample, groups, settings)
    random = np.random.default_rng(sample.seed)
    rises = []
    for split, booster in zip(judge.splits, judge.fit(range(len(groups))).boosters, strict=True):
        shuffles = [random.permutation(len(split.held_y)) for _ in range(settings.repeats)]
        rises.append(loss_rises(booster, split.held_X, split.held_y, judge.owner, shuffles))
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


def loss_rises(
    booster: xgboost.Booster, X: np.ndarray, y: np.ndarray, owner: np.ndarray, shuffles: list[np.ndarray]
) -> np.ndarray:
    """Rows by groups: the mean rise in log loss when the columns that a group owns are shuffled."""
    X, count = np.ascontiguousarray(X), owner[-1] + 1
    log_odds = margins(booster, X)
    nodes, shift_all = _nodes(booster), compiled(_shifts)
    rises = np.zeros((len(X), count), dtype=np.float32, order="F")

    def measure(start: int) -> None:
        rows = slice(start, start + BLOCK_ROWS)
        before = log_losses(y[rows], log_odds[rows])
        for shuffle in shuffles:
            shifts = np.zeros((len(before), count), dtype=np.float32)
            shift_all(X[rows], X[shuffle[rows]], owner, *nodes, shifts, np.full(count, -1))
            row, group = np.nonzero(shifts)
            after = log_losses(y[start + row], log_odds[start + row] + shifts[row, group])
            rises[start + row, group] += (after - before[row]) / len(shuffles)

    in_threads(measure, range(0, len(X), BLOCK_ROWS))
    return rises


def _nodes(booster: xgboost.Booster) -> list[np.ndarray]:
    """Trees by nodes. A right child follows its left one, and a leaf's value is held as its threshold."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    size = max(len(tree["left_children"]) for tree in trees)
    kinds = {"left_children": "i4", "split_indices": "i4", "split_conditions": "f4", "default_left": "?"}
    return [
        np.array([tree[field] + [0] * (size - len(tree[field])) for tree in trees], dtype=kind)
        for field, kind in kinds.items()
    ]


def _shifts(
    X: np.ndarray,
    donors: np.ndarray,
    owner: np.ndarray,
    left: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    gap_goes_left: np.ndarray,
    shifts: np.ndarray,
    forked: np.ndarray,
) -> None:
    """Each row's change in log-odds when each group in turn takes the donor's values.

    A shuffle changes a tree's answer only where it turns the row off its usual path. So one walk down the
    path, with a detour at each such fork, serves every group at once.
    """
    for row in range(len(X)):
        for tree in range(len(left)):
            walk, leaf = row * len(left) + tree, 0
            while left[tree, leaf] >= 0:
                value = X[row, feature[tree, leaf]]
                right = (value >= threshold[tree, leaf]) | ((value != value) & ~gap_goes_left[tree, leaf])
                leaf = left[tree, leaf] + right
            node = 0
            while node != leaf:
                column, cut, gap_right = (feature[tree, node], threshold[tree, node], ~gap_goes_left[tree, node])
                own, other, group = X[row, column], donors[row, column], owner[column]
                right = (own >= cut) | ((own != own) & gap_right)
                if right != ((other >= cut) | ((other != other) & gap_right)) and forked[group] != walk:
                    forked[group] = walk
                    at = left[tree, node] + (not right)
                    while left[tree, at] >= 0:
                        column = feature[tree, at]
                        value = donors[row, column] if owner[column] == group else X[row, column]
                        turn = (value >= threshold[tree, at]) | ((value != value) & ~gap_goes_left[tree, at])
                        at = left[tree, at] + turn
                    shifts[row, group] += threshold[tree, at] - threshold[tree, leaf]
                node = left[tree, node] + right
